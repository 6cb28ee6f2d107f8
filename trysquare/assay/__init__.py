"""The public API for validators in Python. It imports only the standard library, to start fast."""

from trysquare.assay.answers import CannotJudge, Metric, ProbeTimeout
from trysquare.assay.run import Assay, ToolCall
from trysquare.assay.script import validator

__all__ = ["Assay", "CannotJudge", "Metric", "ProbeTimeout", "ToolCall", "validator"]
