"""Launches each cell's real agent against a scripted model on loopback, at no cost."""
