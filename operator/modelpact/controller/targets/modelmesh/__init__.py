"""The target that serves a model as a ModelMesh InferenceService."""
