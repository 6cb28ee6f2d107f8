"""`doit` here measures the example. An experiment's own dodo.py is one import: see `trysquare init`."""

from pathlib import Path

from trysquare.tasks.dodo import dodo

from trysquare.init.example import build_repository

build_repository(Path(__file__).parent / "examples")
globals().update(dodo(scenario="examples/scenario.toml"))
