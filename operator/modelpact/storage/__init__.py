"""Where models are kept: one module a scheme, and what they share."""
