"""This package does the work of `trysquare ab`: from a repository to an ordinary experiment on it."""
