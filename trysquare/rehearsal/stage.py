"""Launching one cell's agent as a run would, with the scripted model in its provider's place."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import msgspec
from msgspec import Struct

from trysquare.agents import agent, bricks
from trysquare.measuring.attempt import Order, perform
from trysquare.measuring.site import Site
from trysquare.rehearsal import offline
from trysquare.rehearsal.script import TOOL_SEARCH, Received, Reply, ScriptedCall
from trysquare.rehearsal.server import ScriptedModel
from trysquare.sandbox.base import Job
from trysquare.sandbox.processes import Command
from trysquare.spec.model import Contents, Inputs

_DOWNLOADERS = {"npx", "bunx", "uvx", "pipx", "docker", "podman"}


class Take(Struct, frozen=True):
    """One cell, rehearsed."""

    inputs: Inputs
    """Less the bricks that were left out."""
    received: Received | None
    failure: str = ""
    left_out: list[str] = []
    """MCP servers that need the network."""
    removed_rules: list[str] = []
    """The text of the repository's rules files, where the cell removes them."""


class Stage(Site):
    """A site whose agents can reach the scripted model, and neither a provider nor the user's keys."""

    _own_network: Sequence[str] = ()

    @property
    def is_cut_off(self) -> bool:
        """Whether agents get a network of their own. A container's is its engine's to make."""
        return not self.sandbox.takes_image and offline.available()

    @contextmanager
    def playing(self, model: ScriptedModel) -> Iterator[None]:
        # `[isolation] env` is where users name their keys.
        self.named_variables, self.endpoint = {}, model.url
        with offline.own_network(model) if self.is_cut_off else nullcontext(()) as self._own_network:
            yield

    def wrap(self, job: Job, like: Path | None = None) -> Command:
        command = super().wrap(job, like)
        # The user's own `setup` keeps the network.
        return (
            command
            if job.trusted
            else msgspec.structs.replace(command, argv=[*self._own_network, *command.argv])
        )


def rehearse(site: Stage, inputs: Inputs) -> Take:
    inputs, left_out = _without_remote_servers(inputs, site.contents)
    commit = site.source(inputs.repo, inputs.etalon, None).commit
    with ScriptedModel(_script) as model, site.playing(model), site.spare() as spare:
        product = perform(site, Order(inputs, commit, site.load), spare)
    failure = "" if product.ending == "finished" else f"{product.ending}: {product.detail}"
    # The first request that offers tools is the task's; a search for more of them completes it.
    requests = [request for request in model.received if request.tools] or model.received
    received = requests[-1 if requests and TOOL_SEARCH in requests[0].tools else 0] if requests else None
    removed = []
    if inputs.no_context and received:
        files = (site.template(inputs, commit).tree / name for name in agent(inputs.cli).rules_files)
        removed = [file.read_text(errors="replace") for file in files if file.is_file()]
    return Take(inputs, received, failure, left_out, removed)


def _script(received: Received) -> Reply:
    searches = received.tools.get(TOOL_SEARCH, {}).get("type") == TOOL_SEARCH
    if searches and f"{TOOL_SEARCH}_call" not in received.text.split("\n"):
        return Reply(call=ScriptedCall(TOOL_SEARCH, {"query": "spawn agent"}))
    return Reply("This is a scripted reply.")


def _without_remote_servers(inputs: Inputs, contents: Contents) -> tuple[Inputs, list[str]]:
    remote = {
        server.name: brick
        for brick, server in zip(bricks.of_kind(inputs, "mcp"), bricks.servers(inputs, contents), strict=True)
        if server.command is None or server.command.words[0] in _DOWNLOADERS
    }
    kept = tuple(brick for brick in inputs.bricks if brick not in remote.values())
    return msgspec.structs.replace(inputs, bricks=kept), list(remote)
