"""The EndpointContract reconciler."""
