"""Launching one cell's agent as a run would, with the scripted model in its provider's place."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, cast

import msgspec
from msgspec import Struct

from trysquare.agents import agent, bricks
from trysquare.agents.base import scripted_endpoint
from trysquare.measuring.attempt import Order, perform
from trysquare.measuring.site import Site
from trysquare.rehearsal import offline
from trysquare.rehearsal.script import TOOL_SEARCH, Call, Received, Reply
from trysquare.rehearsal.server import ScriptedModel
from trysquare.sandbox.base import Job, Sandbox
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


def is_cut_off(site: Site) -> bool:
    """Whether agents get a network of their own. A container's is its engine's to make."""
    return site.machine.isolation.backend in ("bwrap", "none") and offline.available()


def rehearse(site: Site, inputs: Inputs) -> Take:
    inputs, left_out = _without_remote_servers(inputs, site.contents)
    commit = site.source(inputs.repo, inputs.etalon, None).commit
    with ScriptedModel(_script) as model, _redirected(site, model), site.spare() as spare:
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
        return Reply(call=Call(TOOL_SEARCH, {"query": "spawn agent"}))
    return Reply("This is a scripted reply.")


def _without_remote_servers(inputs: Inputs, contents: Contents) -> tuple[Inputs, list[str]]:
    remote = {
        server.name: brick
        for brick, server in zip(bricks.of_kind(inputs, "mcp"), bricks.servers(inputs, contents), strict=True)
        if server.command is None or server.command.words[0] in _DOWNLOADERS
    }
    kept = tuple(brick for brick in inputs.bricks if brick not in remote.values())
    return msgspec.structs.replace(inputs, bricks=kept), list(remote)


@contextmanager
def _redirected(site: Site, model: ScriptedModel) -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(scripted_endpoint.reset, scripted_endpoint.set(model.url))
        # `[isolation] env` is where users name their keys.
        stack.callback(setattr, site, "named_variables", site.named_variables)
        site.named_variables = {}
        if is_cut_off(site):
            stack.callback(setattr, site, "sandbox", site.sandbox)
            site.sandbox = cast(
                Sandbox, _CutOff(site.sandbox, stack.enter_context(offline.own_network(model)))
            )
        yield


class _CutOff:
    """A sandbox as it is, less the network. The user's own `setup` keeps it."""

    def __init__(self, sandbox: Sandbox, prefix: list[str]) -> None:
        self._sandbox, self._prefix = sandbox, prefix

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sandbox, name)

    def wrap(self, job: Job) -> Command:
        command = self._sandbox.wrap(job)
        return (
            command if job.trusted else msgspec.structs.replace(command, argv=[*self._prefix, *command.argv])
        )
