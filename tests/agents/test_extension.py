import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import support
from trysquare.errors import Refusal
from trysquare.spec.model import Brick, Machine
from trysquare.workspace.extension import install

BRICK = Brick("extension", repo="kits", tag="v1", load="kit")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Its extension depends on a package of the same repository, so npm needs no network."""
    manifest = {"name": "kit", "dependencies": {"helper": "file:../helper"}}
    manifest["scripts"] = {"postinstall": f"echo >> {tmp_path}/installs && test ! -e {tmp_path}/broken"}
    files = {"kit/package.json": json.dumps(manifest), "helper/package.json": '{"name": "helper"}'}
    support.commit(tmp_path / "kits", files | {"kit/index.js": "first"}, tag="v1")
    support.need(shutil.which("npm"), "npm is not installed")
    monkeypatch.setenv("npm_config_offline", "true")
    monkeypatch.setenv("npm_config_update_notifier", "false")
    return Machine(tmp_path / "workdir", harness={"kits": str(tmp_path / "kits")})


def test_an_extension_is_installed_once_and_stays_pinned(machine, tmp_path):
    with ThreadPoolExecutor() as pool:
        [tree] = set(pool.map(install, [BRICK] * 3, [machine] * 3))
    support.commit(tmp_path / "kits", {"kit/index.js": "second"}, tag="v1")
    assert install(BRICK, machine) == tree
    assert (tree / "kit/index.js").read_text() == "first"
    assert (tree / "kit/node_modules/helper/package.json").exists()
    assert (tmp_path / "installs").read_text() == "\n"


def test_an_installation_that_failed_or_lost_files_is_done_again(machine, tmp_path):
    (tmp_path / "broken").touch()
    with pytest.raises(Refusal, match="npm install failed for the extension kits@v1"):
        install(BRICK, machine)
    (tmp_path / "broken").unlink()
    (install(BRICK, machine) / "kit/index.js").unlink()
    tree = install(BRICK, machine)
    assert (tree / "kit/index.js").exists() and (tree / "kit/node_modules/helper").exists()


def test_a_folder_that_the_repository_lacks_is_refused(machine):
    with pytest.raises(Refusal, match="has no 'kti'"):
        install(Brick("extension", repo="kits", tag="v1", load="kti"), machine)
