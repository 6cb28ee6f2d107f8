"""Turns a repository into a private tree, and that tree into a patch."""
