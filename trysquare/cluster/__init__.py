"""Executing functions on Dask workers that share no disk with the coordinator."""
