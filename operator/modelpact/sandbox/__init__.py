"""A local Triton and a local cluster, with no root and no containers."""
