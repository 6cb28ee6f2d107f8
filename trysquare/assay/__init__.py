"""For writing validators in Python. It imports only the standard library, to start fast."""

from trysquare.assay.answers import CannotJudge, Metric
from trysquare.assay.run import Assay, ToolCall
from trysquare.assay.script import validator

__all__ = ["Assay", "CannotJudge", "Metric", "ToolCall", "validator"]
