"""From a model's fetched files to a Triton repository: find the model, inspect it, and write it out."""
