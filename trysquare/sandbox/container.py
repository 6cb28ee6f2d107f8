"""Runs a job in podman or Docker, with the image's programs, the run's two folders and its own network."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from trysquare.network.door import OPENER
from trysquare.processes.runner import Command
from trysquare.processes.supervisor import PYTHON
from trysquare.sandbox.base import INSIDE, Job, Place, outermost
from trysquare.sandbox.holders import PATIENCE, Holders
from trysquare.sandbox.toolchains import SYSTEM
from trysquare.spec.model import digest

_ENGINE_FAILED = 125
# What the engine's client needs in order to find its daemon, its machine or its storage.
_CLIENT = re.compile(r"PATH|HOME|USER|TMPDIR|SSH_AUTH_SOCK|(XDG|DBUS|DOCKER|CONTAINERS?|PODMAN|STORAGE)_\w+")
_OPTIONS = (
    "--rm",
    "--interactive",
    "--init",
    "--pull=never",
    "--log-driver=none",
    "--stop-timeout=0",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    # Relabelling for SELinux instead would change the user's own files.
    "--security-opt=label=disable",
    "--entrypoint=sh",
)
_START = f"""\
[ -z "$TRYSQUARE_GATE" ] || read -r _ <"$TRYSQUARE_GATE" || exit {_ENGINE_FAILED}
unset TRYSQUARE_GATE
command -v "$1" >/dev/null || {{ echo "$1: no such program in the image" >&2; exit {_ENGINE_FAILED}; }}
exec "$@"
"""
# A network's holder can go only after the container that joined it, which may take a second round.
_REMOVE = """\
for round in 1 2; do
  ids=$("$0" ps --all --quiet "$@") && [ -n "$ids" ] && ! "$0" rm --force $ids || break
done
"""
# For that reason podman, behind Docker's client, keeps a holder that was in use when we were killed.
_PRUNE = '[ -e /proc/{0}/cwd ] || "$0" container prune --force --filter=label=trysquare.holder={0}'
# A command has the holder that is lent to its door to itself. If there is none, or a validator runs several
# commands at once, it starts its own, which prints a line once the proxy has its sockets.
_JOIN_HOLDER = f"""\
name=$1 door=$2 request=$3 own=$4-$$ holder=$5; shift 5
exec 9<"$door"
if [ -z "$name" ] || ! flock -n 9; then
  exec 9<&-; name=$own
  {{ {{ echo "$request"; exec sleep 2000000000; }} | eval "exec \\"$0\\" run --name=$name $holder" & }} |
    read -r _ || exit {_ENGINE_FAILED}
fi
exec "$0" run "--network=container:$name" "$@"
"""


class Docker(Holders):
    engine = "docker"
    takes_image = True
    can_seal = True
    can_enter = os.getuid() == 0
    """Whether we may enter a container's network. That of Docker's belongs to root."""

    def __init__(self, shown: Sequence[Path], hidden: Sequence[Path]) -> None:
        """Nothing needs hiding: a container sees only what is mounted."""
        super().__init__()
        self._shown = shown

    def problem(self, *, sealed: bool = False) -> str | None:
        if not shutil.which(self.engine):
            return f"the {self.engine} program is not installed"
        if sealed and sys.platform != "linux":
            return "its containers are on another machine, a virtual one"
        answer = self._ask("ps", "--quiet")
        return (
            f"{self.engine} cannot start here ({answer.stderr.strip()[-300:]})" if answer.returncode else None
        )

    def inside(self, place: Place) -> Place:
        return INSIDE

    def identify(self, image: str) -> str | None:
        answer = self._ask("image", "inspect", "--format={{.Id}}", image)
        return None if answer.returncode else f"sha256:{answer.stdout.strip().removeprefix('sha256:')}"

    def has_program(self, name: str, image: str | None = None) -> bool:
        """Say whether the image has this program. With no image, nothing is known to be missing."""
        # An engine that loses exit codes, and so would pass every test, has no program at all.
        script = 'command -v "$0" && exit 3'
        return (
            not image
            or self._ask("run", *self._options, "--network=host", image, "-c", script, name).returncode == 3
        )

    def wrap(self, job: Job) -> Command:
        assert job.container
        image, cpus, memory = job.container.image, job.container.cpus, job.container.memory
        # podman would take a comma for the end of the label to look for.
        labels = [_owner(job.place.home), f"trysquare.tree={job.place.tree}".replace(",", "")]
        options = [*self._options, *(f"--label={label}" for label in labels)]
        if job.door and self.can_enter:
            argv = [*job.door.opener, "--gate", str(job.place.home), str(INSIDE.home)]
            argv += [self.engine, "run", "--network=none", *options]
        elif job.door:
            lent = self.serving(job.door, partial(self._start_holder, image))
            holder = shlex.join([*options, *_holder_options(image, job.door.folder)])
            argv = ["sh", "-c", _JOIN_HOLDER, self.engine, lent, str(job.door.folder), job.door.request]
            argv += [f"trysquare-{digest(labels)[:16]}", holder, *options]
        else:
            argv = [self.engine, "run", f"--network={'none' if job.sealed else 'host'}", *options]
        argv += [f"--workdir={INSIDE.tree}"]
        argv += [f"--cpus={cpus}"] if cpus else []
        argv += [f"--memory={memory}", f"--memory-swap={memory}"] if memory else []
        argv += [_mount(job.place.tree, INSIDE.tree), _mount(job.place.home, INSIDE.home)]
        shown = (path for path in outermost([*self._shown, *job.reads]) if path.exists())
        argv += [f"{_mount(path, path)},readonly" for path in shown]
        # Values travel in the client's environment: as arguments, any user could read them with ps.
        # They go under other names, because HOME or XDG_DATA_HOME would send the client itself astray.
        env = {"HOME": str(INSIDE.home), "LANG": "C.UTF-8"} | job.env
        carriers = {name: f"CARRIED_{name}" for name in env if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)}
        argv += [f"--env={carrier}" for carrier in carriers.values()]
        script = "".join(f'export {name}="${c}"; unset {c}\n' for name, c in carriers.items()) + _START
        # Our own interpreter stands in for that of a script which names none.
        words = ["python3", *job.argv[1:]] if list(job.argv[:1]) == [sys.executable] else job.argv
        return Command(
            [*argv, image, "-c", script, "sh", *words],
            Path("/"),
            _client_environment() | {carrier: env[name] for name, carrier in carriers.items()},
            self._removal(labels),
            _ENGINE_FAILED,
        )

    def leftovers(self, home: Path) -> Sequence[str]:
        return self._removal([_owner(home)])

    @property
    def _options(self) -> list[str]:
        # As the user, so that what the agent writes is theirs to read and to delete.
        return [*_OPTIONS, f"--user={os.getuid()}:{os.getgid()}"]

    def _start_holder(self, image: str, name: str, scratch: Path) -> "subprocess.Popen[bytes]":
        names = (f"--name={name}", f"--label=trysquare.holder={os.getpid()}")
        return subprocess.Popen(
            [self.engine, "run", *names, *self._options, *_holder_options(image, scratch)],
            bufsize=0,
            env=_client_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _removal(self, labels: list[str]) -> list[str]:
        script = _REMOVE + (_PRUNE.format(os.getpid()) if self._clients else "")
        return ["sh", "-c", script, self.engine, *(f"--filter=label={label}" for label in labels)]

    def _ask(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        argv = [self.engine, *arguments]
        try:
            return subprocess.run(
                argv,
                env=_client_environment(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=PATIENCE,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return subprocess.CompletedProcess(argv, _ENGINE_FAILED, "", str(error))


class Podman(Docker):
    engine = "podman"
    can_enter = True

    @property
    def _options(self) -> list[str]:
        # Without root, podman would map the user to another one, who cannot write the tree.
        return [*super()._options, *(["--userns=keep-id"] if os.getuid() else [])]


def _holder_options(image: str, doors: Path) -> list[str]:
    """Return the rest of the command line of a second container, which holds a network that we cannot enter.

    An image need not have Python, so this machine's own is mounted over it to run the opener.
    """
    python, *arguments = *PYTHON, str(OPENER)
    system = (path for path in SYSTEM if path.name not in ("bin", "sbin", "etc", "sys", "opt", "snap"))
    shown = outermost([*filter(Path.exists, system), Path(sys.base_prefix).resolve(), Path(python), OPENER])
    rights = (f"--cap-add={name}" for name in ("NET_RAW", "NET_BIND_SERVICE", "DAC_OVERRIDE"))
    mounts = (f"{_mount(path.resolve(), path)},readonly" for path in (*shown, doors))
    # The kernel would keep the ports of one run's closed connections from the next run for a minute.
    network = ("--network=none", "--sysctl=net.ipv4.tcp_max_tw_buckets=0")
    return [*network, "--user=0", *rights, *mounts, f"--entrypoint={python}", image, *arguments]


def _owner(home: Path) -> str:
    return f"trysquare.owner={digest(bytes(home))[:16]}"


def _mount(source: Path, target: Path) -> str:
    """Return the option for a mount. The engines read it as CSV, so quotes let a path hold a comma."""
    fields = (f"source={source}", f"target={target}")
    return "--mount=type=bind," + ",".join('"' + field.replace('"', '""') + '"' for field in fields)


def _client_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _CLIENT.fullmatch(name)}
