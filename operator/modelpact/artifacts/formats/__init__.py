"""One inspector a model format. None of them runs or unpickles a file."""
