"""The user's files, read and checked into one frozen Experiment."""
