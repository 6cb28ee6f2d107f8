"""Measure whether a change to a coding agent's set-up really helps."""
