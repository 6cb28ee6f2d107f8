"""Reads SWE-bench instances."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from trysquare.errors import Refusal
from trysquare.spec.schema import Name
from trysquare.spec.strict import read_text

_SPACE = re.compile(r"\s*")


class Instance(Struct):
    instance_id: Name
    repo: Name
    base_commit: Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{40}\Z")]
    problem_statement: Annotated[str, Meta(pattern=r"\S")]
    test_patch: str
    FAIL_TO_PASS: Annotated[list[str], Meta(min_length=1)]
    PASS_TO_PASS: list[str]
    patch: str | None = None


def read_instances(path: Path) -> list[Instance]:
    instances: dict[str, Instance] = {}
    for number, record in enumerate(_records(path), 1):
        where = f"{path}: instance {number}"
        if not isinstance(record, dict):
            raise Refusal(f"{where} is not an object. Give SWE-bench instances, as JSON Lines or an array.")
        for key in ("FAIL_TO_PASS", "PASS_TO_PASS"):
            if isinstance(record.get(key), str):
                try:
                    record[key] = json.loads(record[key])
                except ValueError:
                    raise Refusal(f"{where}: {key} is text that is not JSON. Give a list of tests.") from None
        try:
            instance = msgspec.json.decode(json.dumps(record), type=Instance)
        except msgspec.DecodeError as error:
            raise Refusal(f"{where}: {error}. Correct it, or remove the instance.") from None
        if instances.setdefault(instance.instance_id, instance) is not instance:
            raise Refusal(f"{where} repeats the instance_id {instance.instance_id!r}. Keep one.")
    if not instances:
        raise Refusal(f"{path} holds no instance. Give SWE-bench instances, as JSON Lines or an array.")
    return list(instances.values())


def _records(path: Path) -> Iterator[object]:
    text, decoder, end = read_text(path, "instances"), json.JSONDecoder(), 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        try:
            value, end = decoder.raw_decode(text, space.end())
        except (ValueError, RecursionError) as error:
            raise Refusal(
                f"{path} is neither JSON Lines nor a JSON array: {error}. Export it again."
            ) from None
        yield from value if isinstance(value, list) else [value]
