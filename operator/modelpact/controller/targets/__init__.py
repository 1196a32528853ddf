"""The places where a revision can run. Each implements `component.Target`."""
