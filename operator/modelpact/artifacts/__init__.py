"""A model's files: fetching them, and reading them without running them."""
