"""The sidecar that fetches, loads and verifies one pod's model."""
