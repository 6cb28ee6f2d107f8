"""What an experiment still needs, read from its archive. Nothing here writes or launches."""
