"""Reads and checks the user's files, and makes one frozen Experiment of them."""
