"""The reconciler of a ModelDeployment on ModelMesh: stage, try as a candidate, and move the served name."""
