"""The example experiment, which `trysquare init --example` copies."""
