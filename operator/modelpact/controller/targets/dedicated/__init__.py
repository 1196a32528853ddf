"""The target that gives a model Triton pods of its own, through one Deployment."""
