"""The agent of a pool's pod: many models in one Triton, each verified as if it were alone."""
