"""The places where a revision can run. Each implements `base.Target`."""
