"""Makes a small project of each kind. Each has a dependency that lies outside it, and needs no registry."""

import importlib.metadata
import json
import os
import subprocess
import zipfile
from typing import NamedTuple

from tests.support import commit, write


class Made(NamedTuple):
    """`source` is the file to mend, which holds `text` with FACTOR as 1 before the fix and as 2 after."""

    source: str
    text: str
    new_test: dict[str, str]


def run(lab, folder, command):
    done = subprocess.run(
        command, shell=True, cwd=folder, env=os.environ | lab.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def wheel(folder, name, files, version="1.0"):
    info = f"{name}-{version}.dist-info"
    files = {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    } | files
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for member, content in files.items():
            archive.writestr(member, content)
    return path


_BACKEND = """
import os, tomllib, zipfile
def build_editable(folder, *_, **__):
    project = tomllib.load(open("pyproject.toml", "rb"))["project"]
    name = project["name"]
    with zipfile.ZipFile(f"{folder}/{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.pth", os.path.abspath("src"))
        metadata = f"Metadata-Version: 2.1\\nName: {name}\\nVersion: 1\\n"
        wheel.writestr(f"{name}-1.dist-info/METADATA", metadata)
        wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(f"{name}-1.dist-info/RECORD", "")
    return f"{name}-1-py3-none-any.whl"
"""


def offer_pytest(lab):
    """Return the folder that is pip's only source, with this environment's pytest in it."""
    wheels = lab.root / "wheels"
    for name in ("pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        installed = importlib.metadata.distribution(name)
        wanted = (file for file in installed.files if file.suffix == ".py" or file.name == "METADATA")
        files = {str(file): file.read_binary() for file in wanted if ".." not in file.parts}
        wheel(wheels, name, files, installed.version)
    lab.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}
    return wheels


def python(lab, kind, package):
    wheels = offer_pytest(lab)
    wheel(wheels, "backend", {"backend.py": _BACKEND})
    # Poetry takes no index from a folder, so its project holds the wheels itself.
    source_of_wheels = lab.repo / package / "vendor" if kind == "poetry" else wheels
    unit, probe = (
        wheel(source_of_wheels, name, {f"{name}.py": "ONE = 1\n"}).name for name in ("unit", "probe")
    )
    lab.env["UV_CACHE_DIR"] = str(lab.root / "uv")
    write(lab.root, {"home/.config/uv/uv.toml": f'no-index = true\nfind-links = ["{wheels}"]\n'})

    head = '[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"\n'
    head += '[project]\nname = "calc"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["unit"]\n'
    manifests = {
        "requirements": {"requirements.txt": "unit\n", "requirements-dev.txt": "probe\n"},
        "extras": {
            "pyproject.toml": f'{head}optional-dependencies = {{ test = ["probe"], gpu = ["absent"] }}\n'
        },
        "uv": {"pyproject.toml": f'{head}[dependency-groups]\ntests = ["probe"]\n'},
        "poetry": {
            "pyproject.toml": '[tool.poetry]\nname = "calc"\nversion = "1"\n'
            f'[tool.poetry.dependencies]\npython = "^3.11"\nunit = {{ path = "vendor/{unit}" }}\n'
            "[tool.poetry.group.test]\noptional = true\n"
            f'dependencies = {{ probe = {{ path = "vendor/{probe}" }} }}\n'
        },
    }[kind]
    source = "calc.py" if kind == "requirements" else "src/calc/__init__.py"
    test = "import calc, probe\ndef test_{}(): assert calc.scale({}) == {} * probe.ONE\n"
    files = manifests | {source: "", "tests/test_old.py": test.format("zero", 0, 0)}
    write(lab.repo / package, files | ({"conftest.py": ""} if kind == "requirements" else {}))
    write(lab.repo, {".gitignore": "__pycache__\n"})
    if kind == "uv":
        top = f'[tool.uv.workspace]\nmembers = ["{package}"]\n'
        write(lab.repo, {"pyproject.toml": top} if package else {})
        run(lab, lab.repo, "uv lock")
    elif kind == "poetry":
        run(lab, lab.repo / package, "poetry lock")
    text = "import unit\ndef scale(n): return n * FACTOR * unit.ONE\n"
    return Made(source, text, {"tests/test_new.py": test.format("twice", 2, 4)})


def node(lab, kind, package):
    """In a workspace, the package also needs the build of another."""
    write(
        lab.root / "package",
        {"package.json": '{"name":"unit","version":"1.0.0"}', "index.js": "exports.one=1"},
    )
    run(lab, lab.root, "tar czf unit.tgz package")
    tool = "yarn" if kind == "berry" else kind
    needs = {"unit": f"file:{lab.root}/unit.tgz"}
    scripts = {"postinstall": "node make.js", "test": f"{tool} run unit", "unit": "node --test"}
    files = {"make.js": "require('fs').writeFileSync('made.js', '')"}
    if package:
        needs["base"] = "1.0.0" if kind in ("npm", "yarn") else "workspace:*"
        base = {"name": "base", "version": "1.0.0", "main": "made.js", "scripts": {"build": "node make.js"}}
        write(lab.repo / "packages/base", files | {"package.json": json.dumps(base)})
        workspaces = {} if kind == "pnpm" else {"workspaces": ["packages/*"]}
        write(lab.repo, {"package.json": json.dumps({"private": True} | workspaces)})
        write(lab.repo, {"pnpm-workspace.yaml": "packages: ['packages/*']\n"} if kind == "pnpm" else {})
    test = "require('node:test')('{}', () => require('assert').equal(require('../calc').scale({}), {}));\n"
    manifest = {"name": "calc", "version": "1.0.0", "scripts": scripts, "dependencies": needs}
    files |= {"package.json": json.dumps(manifest), "test/old.test.js": test.format("zero", 0, 0)}
    write(lab.repo / package, files)
    write(lab.repo, {".gitignore": "node_modules\nmade.js\n.yarn\n.pnp.*\n"})
    lab.env["YARN_ENABLE_IMMUTABLE_INSTALLS"] = "false"
    run(lab, lab.repo, f"{tool} install{' --no-audit' * (kind == 'npm')}")
    text = "require('./made');\n" + "require('base');\n" * bool(package)
    text += "exports.scale = (n) => n * FACTOR * require('unit').one;\n"
    return Made("calc.js", text, {"test/new.test.js": test.format("twice", 2, 4)})


def cargo(lab, _, package):
    head = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    commit(lab.root / "unit", {"Cargo.toml": head.format("unit"), "src/lib.rs": "pub const ONE: u8 = 1;\n"})
    manifest = f'{head.format("calc")}[dependencies]\nunit = {{ git = "file://{lab.root}/unit" }}\n'
    test = "#[test]\nfn {}() {{ assert_eq!(calc::scale({}), {}); }}\n"
    write(lab.repo / package, {"Cargo.toml": manifest, "tests/old.rs": test.format("zero", 0, 0)})
    write(lab.repo, {"Cargo.toml": f'[workspace]\nmembers = ["{package}"]\n'} if package else {})
    text = "pub fn scale(n: u8) -> u8 { n * FACTOR * unit::ONE }\n"
    return Made("src/lib.rs", text, {"tests/new.rs": test.format("twice", 2, 4)})


def go(lab, _, package):
    versions, module = lab.root / "proxy/example.org/unit/@v", "module example.org/unit\n"
    write(versions, {"list": "v1.0.0\n", "v1.0.0.info": '{"Version": "v1.0.0"}', "v1.0.0.mod": module})
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.org/unit@v1.0.0/go.mod", module)
        archive.writestr("example.org/unit@v1.0.0/unit.go", "package unit\nconst One = 1\n")
    lab.env |= {"GOPROXY": f"file://{lab.root}/proxy", "GOSUMDB": "off", "GOFLAGS": "-modcacherw"}
    text = 'package calc\nimport "example.org/unit"\nfunc Scale(n int) int { return n * FACTOR * unit.One }\n'
    test = (
        'package calc\nimport "testing"\nfunc Test{}(t *testing.T) {{ if Scale({}) != {} {{ t.Fail() }} }}\n'
    )
    files = {"go.mod": "module example.org/calc\ngo 1.19\n", "old_test.go": test.format("Zero", 0, 0)}
    write(lab.repo / package, files | {"calc.go": text})
    run(lab, lab.repo / package, "go mod tidy")
    return Made("calc.go", text, {"new_test.go": test.format("Twice", 2, 4)})


KINDS = {
    "requirements": (python, "python3"),
    "extras": (python, "python3"),
    "uv": (python, "uv"),
    "poetry": (python, "poetry"),
    "npm": (node, "npm"),
    "pnpm": (node, "pnpm"),
    "yarn": (node, "yarn"),
    "berry": (node, "yarn"),
    "cargo": (cargo, "cargo"),
    "go": (go, "go"),
}
"""Each has its maker, and the program that it needs."""
