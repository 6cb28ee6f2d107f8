from tests.sandbox.engine import contained, engine

__all__ = ["contained", "engine"]
