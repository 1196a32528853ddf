"""The reconciler of ModelPools, and what joins ModelDeployments to them."""
