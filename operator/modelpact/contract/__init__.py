"""What a contract means, and the checks that need no I/O."""
