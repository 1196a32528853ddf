"""The ways in which clients reach a model. Each implements `base.Traffic`."""
