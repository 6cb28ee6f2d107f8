"""A small Rust project whose dependency is slow to build, and an agent that edits it."""

import hashlib
import json
import shutil
from pathlib import Path

from tests.support import commit, need, write
from trysquare.sandbox.base import rustup_home

_PACKAGE = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
_BUILD = "fn main() {{ std::thread::sleep(std::time::Duration::from_secs({})); }}\n"


def furnish(lab, seconds=0):
    """The dependency comes from a registry of the user's own, which their cargo config names."""
    need(shutil.which("cargo"), "cargo is not installed")
    lab.env |= {"RUSTUP_HOME": str(rustup_home()), "CARGO_HOME": str(lab.root / "home/.cargo")}
    crates, heavy = lab.root / "crates", lab.root / "heavy-0.1.0"
    sources = {"build.rs": _BUILD.format(seconds), "src/lib.rs": "pub const BASE: u32 = 100;\n"}
    write(heavy, {"Cargo.toml": _PACKAGE.format("heavy"), **sources})
    packed = Path(shutil.make_archive(heavy, "gztar", lab.root, heavy.name)).read_bytes()
    entry = {"name": "heavy", "vers": "0.1.0", "deps": [], "features": {}}
    write(
        lab.root,
        {
            "crates/heavy-0.1.0.crate": packed,
            "crates/index/he/av/heavy": json.dumps(entry | {"cksum": hashlib.sha256(packed).hexdigest()}),
            "home/.cargo/config.toml": '[registry]\ntoken = "cargo-secret"\n'
            f'[source.crates-io]\nreplace-with = "own"\n[source.own]\nlocal-registry = "{crates}"\n',
            "home/.cargo/credentials.toml": '[registry]\ntoken = "cargo-secret"\n',
        },
    )
    files = {
        "Cargo.toml": _PACKAGE.format("app") + '[dependencies]\nheavy = "0.1"\n',
        "src/main.rs": 'fn main() { println!("{}", heavy::BASE + include!("n.rs")); }\n',
        "src/n.rs": "0\n",
        "src/other.rs": "9\n",
    }
    commit(lab.repo, files, tag="v1")
    lab.config["isolation"]["bind"] = [str(crates)]
    lab.write({"setup.sh": f"#!/bin/sh\ncargo build --offline 2>> {lab.root}/setup.log\n"})
    lab.scenario["task"] |= {"setup": "./setup.sh", "test_command": "cargo run --offline"}
    lab.scenario["variants"] = {
        "base": {"prompt": "echo 1 > src/n.rs"},
        "two": {"prompt": "echo 2 > src/n.rs"},
    }
    lab.agent('eval "$(cat)"; cargo run --offline')
    lab.validator("return {'prints': run.probe('cargo run --offline')}", ["prints"])
