from tests.sandbox.engine import contained, docker, engine

__all__ = ["contained", "docker", "engine"]
