from tests.agents.conftest import real, stage  # noqa: F401
