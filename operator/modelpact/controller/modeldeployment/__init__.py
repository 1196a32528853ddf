"""The reconciler of a ModelDeployment, on every target."""
