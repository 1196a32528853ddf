"""One module for each command, with its options. `cli.main` lists them."""
