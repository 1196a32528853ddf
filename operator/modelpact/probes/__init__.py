"""The questions put to a running model, and the suite that asks them."""
