"""Code that runs in Triton's Python, not in ours. `modelpact.sandbox.layout` copies it there."""
