"""Writes one run as a trajectory in Harbor's format, ATIF."""

from typing import Any

from trysquare.archive.records import Configuration, Event, Row, Transcript, Usage

Json = dict[str, Any]


def trajectory(row: Row, configuration: Configuration, transcript: Transcript, prompt: str) -> Json:
    events = transcript.events
    if not any(event.kind == "user" for event in events):
        events = [Event("user", prompt), *events]
    if transcript.response and not any(event.kind == "assistant" for event in events):
        events = [*events, Event("assistant", transcript.response)]
    steps = _steps(events)
    totals = {f"total_{name}": value for name, value in _metrics(row.usage).items()}
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": row.id,
        "agent": {
            "name": configuration.conditions.agent,
            "version": configuration.conditions.version,
            "model_name": configuration.model_answered or configuration.inputs.model,
        },
        "steps": steps,
        "final_metrics": {**totals, "total_steps": len(steps)},
        "extra": {name: getattr(row, name) for name in ("cell", "task", "repetition", "ending", "metrics")},
    }


def _steps(events: list[Event]) -> list[Json]:
    """Group events into steps. An agent's step is its reasoning, then its message, then its calls."""
    steps: list[Json] = []
    for number, event in enumerate(events, 1):
        if not (steps and _continues(steps[-1], event)):
            source = {"user": "user", "error": "system"}.get(event.kind, "agent")
            steps.append({"step_id": len(steps) + 1, "source": source, "message": ""})
        step = steps[-1]
        if event.kind == "tool":
            call_id = f"call-{number}"
            call = {"tool_call_id": call_id, "function_name": event.name, "arguments": event.arguments}
            step.setdefault("tool_calls", []).append(call)
            result = {"source_call_id": call_id, "content": event.text}
            step.setdefault("observation", {"results": []})["results"].append(result)
        else:
            step["reasoning_content" if event.kind == "reasoning" else "message"] = event.text
        if event.usage and step["source"] == "agent":
            step["metrics"] = _metrics(event.usage)
    return steps


def _continues(step: Json, event: Event) -> bool:
    if step["source"] != "agent" or (event.usage and "metrics" in step):
        return False
    has_spoken = step["message"] or "tool_calls" in step
    return event.kind == "tool" or (event.kind == "assistant" and not has_spoken)


def _metrics(usage: Usage | None) -> Json:
    if not usage:
        return {}
    tokens = {
        "prompt_tokens": usage.prompt,
        "cached_tokens": usage.cache_read,
        "completion_tokens": usage.output,
    }
    return tokens | ({"cost_usd": usage.cost} if usage.cost else {})
