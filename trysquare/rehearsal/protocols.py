"""Reads a request and streams a reply, in the chat completions, Messages and Responses protocols."""

import json
from collections.abc import Callable, Iterator
from typing import NamedTuple

from trysquare.rehearsal.script import BILL, REASONING, TOOL_SEARCH, Json, Received, Reply, texts

_SYSTEM_ROLES = ("system", "developer")
_OVERFLOW = "model_context_window_exceeded"


def _said(messages: list[Json], roles: tuple[str, ...]) -> list[str]:
    return [text for item in messages if item.get("role") in roles for text in texts(item.get("content"))]


def _read_chat(body: Json) -> Received:
    messages = body["messages"]
    return Received(
        model=body["model"],
        thinking=body.get("reasoning_effort") or (body.get("reasoning") or {}).get("effort", ""),
        system="\n".join(_said(messages, _SYSTEM_ROLES)),
        messages=_said(messages, ("user",)),
        tools={tool[tool["type"]]["name"]: tool for tool in body.get("tools") or ()},
        results=["".join(texts(item["content"])) for item in messages if item["role"] == "tool"],
        body=body,
    )


def _stream_chat(reply: Reply, model: str, key: str) -> Iterator[Json | str]:
    def chunk(delta: Json, finish: str | None = None) -> Json:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    head: Json = {"id": key, "object": "chat.completion.chunk", "created": 0, "model": model}
    yield chunk({"role": "assistant", "content": reply.text})
    if reply.call:
        function = {"name": reply.call.name, "arguments": json.dumps(reply.call.arguments)}
        yield chunk(
            {"tool_calls": [{"index": 0, "id": f"call_{key}", "type": "function", "function": function}]}
        )
    stops = {"limit": "length", "overflow": _OVERFLOW, "refusal": "content_filter"}
    yield chunk({}, stops.get(reply.fault or "", "tool_calls" if reply.call else "stop"))
    usage = {
        "prompt_tokens": BILL.prompt,
        "prompt_tokens_details": {"cached_tokens": BILL.cache_read},
        "completion_tokens": BILL.output,
        "completion_tokens_details": {"reasoning_tokens": REASONING},
        "total_tokens": BILL.tokens,
    }
    yield head | {"choices": [], "usage": usage}
    yield "[DONE]"


def _read_messages(body: Json) -> Received:
    messages = body["messages"]
    parts = [part for item in messages if isinstance(item["content"], list) for part in item["content"]]
    # A message may set the effort anew, and the last word holds.
    efforts = [(part.get("output_config") or {}).get("effort") for part in (body, *messages)]
    effort = next(filter(None, reversed(efforts)), None)
    return Received(
        model=body["model"],
        thinking=effort or str((body.get("thinking") or {}).get("budget_tokens", "")),
        system="\n".join(texts(body.get("system")) + _said(messages, _SYSTEM_ROLES)),
        messages=_said(messages, ("user",)),
        tools={tool["name"]: tool for tool in body.get("tools") or ()},
        results=["".join(texts(part.get("content"))) for part in parts if part["type"] == "tool_result"],
        body=body,
    )


def _stream_messages(reply: Reply, model: str, key: str) -> Iterator[Json | str]:
    usage = {"input_tokens": BILL.input, "cache_read_input_tokens": BILL.cache_read, "output_tokens": 1}
    message = {"id": f"msg_{key}", "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": message | {"stop_reason": None, "usage": usage}}
    blocks: list[tuple[Json, Json]] = []
    if reply.text:
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}))
    if reply.call:
        start: Json = {"type": "tool_use", "id": f"toolu_{key}", "name": reply.call.name, "input": {}}
        blocks.append((start, {"type": "input_json_delta", "partial_json": json.dumps(reply.call.arguments)}))
    for index, (start, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stops = {"limit": "max_tokens", "overflow": _OVERFLOW, "refusal": "refusal"}
    reason = stops.get(reply.fault or "", "tool_use" if reply.call else "end_turn")
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": BILL.output}}
    yield {"type": "message_stop"}


def _read_responses(body: Json) -> Received:
    items = body["input"]
    declared = [tool for holder in (body, *items) for tool in holder.get("tools") or ()]
    tools: dict[str, Json] = {}
    for tool in declared:
        name = tool.get("name", tool["type"])
        tools |= {f"{name}.{inner['name']}": inner for inner in tool.get("tools", ())} or {name: tool}
    return Received(
        model=body["model"],
        thinking=(body.get("reasoning") or {}).get("effort", ""),
        system="\n".join(texts(body.get("instructions")) + _said(items, _SYSTEM_ROLES)),
        messages=_said(items, ("user",)),
        tools=tools,
        results=["".join(texts(item["output"])) for item in items if "output" in item],
        body=body,
    )


def _stream_responses(reply: Reply, model: str, key: str) -> Iterator[Json | str]:
    response = {"id": f"resp_{key}", "object": "response", "created_at": 0, "model": model}
    yield {"type": "response.created", "response": response}
    if reply.text:
        item: Json = {"type": "message", "id": f"msg_{key}", "role": "assistant", "content": []}
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        where = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        yield {"type": "response.output_item.added", "output_index": 0, "item": item}
        yield {"type": "response.output_text.delta", "delta": reply.text} | where
        yield {"type": "response.output_item.done", "output_index": 0, "item": item | {"content": content}}
    if reply.call:
        namespace, _, name = reply.call.name.rpartition(".")
        item = {"id": f"fc_{key}", "call_id": f"call_{key}", "name": name, "status": "completed"}
        item |= {"namespace": namespace} if namespace else {}
        if name == TOOL_SEARCH:
            item |= {"type": "tool_search_call", "execution": "client", "arguments": reply.call.arguments}
        elif isinstance(reply.call.arguments, str):
            item |= {"type": "custom_tool_call", "input": reply.call.arguments}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(reply.call.arguments)}
        yield {"type": "response.output_item.added", "output_index": 1, "item": item}
        yield {"type": "response.output_item.done", "output_index": 1, "item": item}
    usage = {
        "input_tokens": BILL.prompt,
        "input_tokens_details": {"cached_tokens": BILL.cache_read},
        "output_tokens": BILL.output,
        "output_tokens_details": {"reasoning_tokens": REASONING},
        "total_tokens": BILL.tokens,
    }
    stops = {"limit": "max_output_tokens", "overflow": _OVERFLOW, "refusal": "content_filter"}
    why = {"incomplete_details": {"reason": stops[reply.fault]}} if reply.fault in stops else {}
    status = "incomplete" if why else "completed"
    yield {"type": f"response.{status}", "response": response | {"status": status, "usage": usage} | why}


class ModelProtocol(NamedTuple):
    read: Callable[[Json], Received]
    stream: Callable[[Reply, str, str], Iterator[Json | str]]
    failure: Callable[[Json], Json]
    """This makes the event that ends a stream with an error."""


def _error_event(error: Json) -> Json:
    return {"type": "error", "error": error}


def _failed_response(error: Json) -> Json:
    return {"type": "response.failed", "sequence_number": 1, "response": {"status": "failed", "error": error}}


PROTOCOLS = {
    "/chat/completions": ModelProtocol(_read_chat, _stream_chat, _error_event),
    "/messages": ModelProtocol(_read_messages, _stream_messages, _error_event),
    "/responses": ModelProtocol(_read_responses, _stream_responses, _failed_response),
}
"""The end of a request's path tells its protocol."""
