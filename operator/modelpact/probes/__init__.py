"""The probes that send requests to a running model, and the suite that runs them."""
