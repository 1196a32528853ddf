"""Installing a model's Python packages with uv, for the Python that Triton's container has."""
