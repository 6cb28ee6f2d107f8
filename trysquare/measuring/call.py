"""One launch of an agent program, and the reading of what it left in its folder."""

import re
import shutil
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from trysquare.agents import agent
from trysquare.agents.base import Output, Reading, Request
from trysquare.archive.files import write, write_record
from trysquare.archive.records import RESULTS
from trysquare.measuring.masks import Masks
from trysquare.measuring.site import Site
from trysquare.sandbox.base import INSIDE, Job, Place
from trysquare.sandbox.processes import Outcome, tail
from trysquare.spec.model import Inputs

_SPOILED = ("provider_error", "mismatch", "setup_failed")
"""What makes a run no result, even if the timeout then came."""


class Ticket(Struct):
    """What reading a call takes. It is on disk, so that another process can finish the job."""

    inputs: Inputs
    tree: str
    secrets: dict[str, str]
    version: str
    image: str | None = None


class Call:
    def __init__(self, site: Site, folder: Path) -> None:
        self._site = site
        self._folder = folder
        self._home = folder / "home"
        self._logs = folder / "logs"

    @property
    def was_started(self) -> bool:
        return (self._folder / "ticket.json").exists()

    def make(self, inputs: Inputs, tree: Path, answer: tuple[str, ...] = ()) -> None:
        """Launch the agent in `tree` and wait for it."""
        site, place = self._site, Place(tree, self._home)
        self._home.mkdir(parents=True)
        request = Request(
            inputs,
            site.contents,
            place,
            site.sandbox.inside(place),
            pinned(site, inputs),
            answer,
            site.endpoint,
        )
        invocation = agent(inputs.cli).prepare(request)
        named = site.named_variables
        prompt = self._folder / "prompt"
        prompt.write_bytes(site.contents[inputs.prompt])
        container = site.container(inputs)
        image = container.image if container else None
        self.ticket = Ticket(inputs, str(tree), named | invocation.secrets, version(site, inputs), image)
        write(self._folder / "ticket.json", msgspec.json.encode(self.ticket))
        env = named | invocation.env
        job = Job(invocation.argv, place, env, invocation.reads, invocation.writes, container=container)
        self.outcome = site.run(job, self._logs, stdin=prompt)

    def resume(self) -> None:
        """Take over a call that a dead launch made."""
        self.ticket = msgspec.json.decode((self._folder / "ticket.json").read_bytes(), type=Ticket)
        self.outcome = Outcome.left_in(self._logs)

    @property
    def masks(self) -> Masks:
        paths = {self.ticket.tree: str(INSIDE.tree), str(self._home): str(INSIDE.home)}
        return Masks(self.ticket.secrets, paths | self._site.private_paths)

    def read(self, *, worked: bool = False) -> Reading:
        """How it ended, all things considered. `worked` says that the tree changed."""
        inputs, outcome = self.ticket.inputs, self.outcome
        stdout, stderr = self._logs / "stdout", self._logs / "stderr"
        if not stderr.exists() or outcome.how == "unstarted":
            detail = self.masks.text(f"the agent {outcome} {tail(stderr, 300)}".strip())
            return Reading("crashed" if outcome.how == "unstarted" else "interrupted", detail)
        inside = self._site.sandbox.inside(Place(Path(self.ticket.tree), self._home))
        reading = agent(inputs.cli).read(Output(inputs, outcome, stdout, stderr, self._home, inside))
        self.ticket.secrets.update(reading.secrets)
        spent = not inputs.usage or bool(reading.usage and reading.usage.tokens)
        if outcome.how in ("interrupted", "unrecorded"):
            reading.ending, reading.detail = "interrupted", ""
        elif outcome.how in ("timeout", "limit") and reading.ending not in _SPOILED:
            # An agent that reports usage only at its end has still spent tokens on its edits.
            reading.ending = outcome.how if spent or worked else "no_tokens"
            reading.detail = f"the agent {outcome}"
            reading.usage = reading.usage if spent else None
        elif reading.ending in RESULTS and not spent:
            reading.ending, reading.detail = "no_tokens", reading.detail or "the agent reported no tokens"
        if reading.ending == "crashed" and not reading.detail:
            reading.detail = f"the agent {outcome}: {tail(stderr, 300)}"
        reading.detail = self.masks.text(reading.detail)[:2000]
        return reading

    def save_session(self, reading: Reading, folder: Path) -> None:
        masks = self.masks
        folder.mkdir(parents=True, exist_ok=True)
        logs = {f"{name}.log": self._logs / name for name in ("stdout", "stderr")}
        for name, path in ({path.name: path for path in reading.sessions} | logs).items():
            # The agent can write its own home, and a link there could name any file of ours.
            if path.is_file() and path.resolve().is_relative_to(self._folder) and path.stat().st_size:
                masks.copy(path, folder / name)
        transcript = masks.transcript(reading.transcript)
        write_record(folder / "transcript.json", transcript)
        (folder / "response.txt").write_bytes(transcript.response.encode())


def pinned(site: Site, inputs: Inputs) -> dict[str, Path]:
    """Installs each pinned extension, the first time."""
    found = {}
    for brick in inputs.bricks:
        if brick.repo:
            from trysquare.workspace.extension import install

            name = f"{brick.repo}@{brick.tag}"
            found[name] = site.once((name, brick.load), partial(install, brick, site.machine))
    return found


def version(site: Site, inputs: Inputs) -> str:
    """Asked again whenever the program's file changes: some of them update themselves."""
    program = agent(inputs.cli).program
    if not program:
        return ""

    def ask() -> str:
        number = re.search(r"\d+(\.\d+)+\S*", site.said([program, "--version"], site.container(inputs)))
        return number[0] if number else "unknown"

    path = shutil.which(program)
    return site.once((program, inputs.image, path and Path(path).stat().st_ctime_ns), ask)
