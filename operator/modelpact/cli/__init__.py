"""The command line. `commands` has one module for each command, and the rest is what they share."""
