import os
import signal
from pathlib import Path

import pytest

from tests import support
from trysquare.sandbox.base import rustup_home


def pytest_addoption(parser):
    parser.addoption("--published", help="folder with the published 2x3 measures, for the parity test")
    parser.addoption("--require-tools", action="store_true", help="fail, not skip, when a program is missing")
    parser.addoption(
        "--all", action="store_true", help="also run the slow tests, and those with real agent CLIs"
    )


def pytest_collection_modifyitems(config, items):
    for item in () if config.getoption("--all") or config.getoption("-m") else items:
        if item.get_closest_marker("slow") or item.get_closest_marker("real_agents"):
            item.add_marker(pytest.mark.skip(reason="slow, or needs agent CLIs: run with --all"))


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    support.REQUIRE_TOOLS = config.getoption("--require-tools")


@pytest.fixture(autouse=True, scope="session")
def empty_home(tmp_path_factory):
    """No test reads the developer's own settings. Only their toolchains and download cache stay in reach."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUSTUP_HOME", str(rustup_home()))
        patch.setenv("UV_CACHE_DIR", os.environ.get("UV_CACHE_DIR", str(Path.home() / ".cache/uv")))
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        yield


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
