"""One client for each wire protocol."""
