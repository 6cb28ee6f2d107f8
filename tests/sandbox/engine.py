"""A real podman with a storage of its own, and an image made from busybox, since none can be pulled."""

import io
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from tests.support import need, wait_for

IMAGE = "localhost/trysquare-test"
# podman's default limits exceed what a small virtual machine allows, and crun its cgroups.
_SETTINGS = """\
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
events_logger = "none"
tmp_dir = "{0}/tmp"
"""
_STORAGE = '[storage]\ndriver = "vfs"\ngraphroot = "{0}/root"\nrunroot = "{0}/run"\n'


class Engine:
    def __init__(self, folder):
        (folder / "containers.conf").write_text(_SETTINGS.format(folder))
        (folder / "storage.conf").write_text(_STORAGE.format(folder))
        self.env = {
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        }
        self.folder, self.own_env = folder, os.environ | self.env | {"HOME": str(folder)}

    def __call__(self, *arguments, stdin=b""):
        done = subprocess.run(["podman", *arguments], env=self.own_env, input=stdin, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode().split()

    def build(self, name, programs=None):
        """Returns its digest. `programs` are shell scripts, by name."""
        busybox, archive = shutil.which("busybox"), io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            tar.add(Path(busybox).resolve(), "bin/busybox")
            for applet in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
                link = tarfile.TarInfo(f"bin/{applet}")
                link.type, link.linkname = tarfile.SYMTYPE, "busybox"
                tar.addfile(link)
            for program, body in (programs or {}).items():
                script, file = f"#!/bin/sh\n{body}\n".encode(), tarfile.TarInfo(f"bin/{program}")
                file.size, file.mode = len(script), 0o755
                tar.addfile(file, io.BytesIO(script))
        return self("import", "--quiet", "-", name, stdin=archive.getvalue())[-1]

    def containers(self):
        return self("ps", "--all", "--quiet")


@pytest.fixture(scope="module")
def engine():
    for program in ("podman", "runc", "catatonit", "busybox"):
        need(shutil.which(program), f"{program} is not installed")
    # Not under pytest's folder: podman refuses a long runroot.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        podman = Engine(Path(folder))
        podman.build(IMAGE)
        yield podman
        podman("rm", "--all", "--force")


@pytest.fixture
def docker(engine, monkeypatch):
    """Docker's client, in front of podman's service."""
    need(shutil.which("docker"), "docker is not installed")
    address = engine.folder / "service"
    argv = ["podman", "system", "service", "--time=0", f"unix://{address}"]
    with subprocess.Popen(argv, env=engine.own_env, stderr=subprocess.DEVNULL) as service:
        try:
            wait_for(address.exists)
            monkeypatch.setenv("DOCKER_HOST", f"unix://{address}")
            yield engine
            wait_for(lambda: not engine.containers(), 20)
        finally:
            service.terminate()
            address.unlink(missing_ok=True)


@pytest.fixture
def contained(lab, engine):
    """The experiment in podman. Whatever the test does, no container may be left."""
    lab.env |= engine.env
    lab.config["isolation"]["backend"] = "podman"
    lab.scenario["agent"]["image"] = IMAGE
    yield lab
    wait_for(lambda: not engine.containers(), 20)
