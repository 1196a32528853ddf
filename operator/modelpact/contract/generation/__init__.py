"""What the answers of a language model must be like. No I/O."""
