import pytest

from tests import support


def pytest_addoption(parser):
    parser.addoption("--published", help="folder with the published 2x3 measures, for the parity test")
    parser.addoption("--require-tools", action="store_true", help="fail, not skip, when a program is missing")


def pytest_configure(config):
    support.REQUIRE_TOOLS = config.getoption("--require-tools")


@pytest.fixture
def lab(tmp_path):
    """A two-cell experiment on a tiny repository, with a scripted agent and no sandbox."""
    return support.Lab(tmp_path)


@pytest.fixture
def boxed(lab):
    """The same, in the default sandbox."""
    support.need_sandbox()
    lab.config["isolation"]["backend"] = "bwrap"
    return lab


@pytest.fixture(params=["none", "bwrap"])
def either(request):
    return request.getfixturevalue("lab" if request.param == "none" else "boxed")
