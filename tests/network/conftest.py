import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests import own_network
from tests.agents.conftest import stage
from tests.network.servers import CompanyProxy, Site
from tests.sandbox.engine import contained, engine
from tests.support import Lab

__all__ = ["contained", "engine", "stage"]
NAMES = ("fixes.example.org", "packages.example.org", "a.b.example.com", "api.anthropic.com")


def enclose(lab, prefix):
    """Have the lab's commands start in the test's own network, and without this machine's proxy."""

    def start(*arguments, module="trysquare", **options):
        lab.save()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
        argv = [*prefix, sys.executable, "-m", module, *map(str, arguments)]
        return subprocess.Popen(argv, cwd=lab.folder, env={"PATH": "/usr/bin:/bin"} | lab.env, **pipes)

    lab.start = start


def launched_in(folder):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if path.read_bytes().split(b"\0")[1:3] == [b"-m", b"trysquare"] and path.with_name(
                "cwd"
            ).samefile(folder):
                yield path


@pytest.fixture
def sealed(boxed, request) -> Lab:
    """The experiment in a network with a site on the ports 80 and 8080, and a company's proxy on 3128."""
    lab = request.getfixturevalue(getattr(request, "param", "boxed"))
    del lab.config["isolation"]["parallel_tests"]
    lab.site = Site()
    lab.company = CompanyProxy(dict.fromkeys((80, 443, 8080), lab.site))
    lab.log = lambda cell="base": (lab.run_folder(lab.row(cell)) / "session/stdout.log").read_text()
    lab.one_cell()
    with own_network.serving({80: lab.site, 8080: lab.site, 3128: lab.company}, NAMES) as prefix:
        enclose(lab, prefix)
        yield lab
