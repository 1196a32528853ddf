"""What a ModelDeployment becomes on ModelMesh."""
