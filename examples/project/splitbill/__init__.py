"""Split a bill between friends."""
