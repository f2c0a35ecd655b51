"""Detection heads. Each kind owns its decoding, its target assignment and its loss."""
