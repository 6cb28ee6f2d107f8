"""The files that `trysquare init` writes."""
