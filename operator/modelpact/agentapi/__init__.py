"""What the operator and its agents exchange, and what is stored between releases."""
