"""Says how Rust and Go projects are built and tested."""

import shlex

from trysquare.init.snapshot import Recipe, Snapshot, in_folder, join


def cargo_recipe(files: Snapshot, package: str) -> Recipe:
    """Cargo reads no manifest without its targets' sources, so `setup` does the fetching too."""
    words = ["cargo", "test"]
    if package:
        words += ["--manifest-path", join(package, "Cargo.toml")]
    if "workspace" in files.toml(package, "Cargo.toml"):
        words.append("--workspace")
    test = shlex.join(words)
    return Recipe(setup=f"{test} --no-run", test_command=test, programs=("cargo",))


def go_recipe(files: Snapshot, package: str) -> Recipe:
    # Each release of Go vets more, so old commits would fail for what no task is about.
    test = "go test -vet=off"
    download = () if files.has(package, "vendor/modules.txt") else ("go mod download",)
    return Recipe(
        install=tuple(in_folder(package, step) for step in (*download, "go build testing/...")),
        setup=in_folder(package, f"{test} -exec=true ./..."),
        test_command=in_folder(package, f"{test} ./..."),
        programs=("go",),
    )
