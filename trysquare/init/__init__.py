"""Makes the files that `trysquare init` writes."""
