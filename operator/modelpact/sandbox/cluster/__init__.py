"""A Kubernetes control plane on loopback, and the process that supervises it."""
