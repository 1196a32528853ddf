"""Manifests and Triton configs, built from a spec."""
