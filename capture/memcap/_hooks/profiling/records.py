"""The records that `memreport stats` reads. Fields that start with '@' say what a record is about."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Mapping
from typing import Any

from memcap import _agent

_LONGEST_TEXT = 1000


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def warn(message: str) -> None:
    _agent.record("profile.warning", {"text": message[:_LONGEST_TEXT]})
    with contextlib.suppress(Exception):
        print(f"memcap: {message}", file=sys.stderr)


def _simplify(value: Any) -> Any:
    """Tensors and arrays of a few elements as numbers, and anything else that JSON lacks as text."""
    if hasattr(value, "tolist") and getattr(value, "nbytes", 0) <= _LONGEST_TEXT:
        return value.tolist()
    return sorted(value, key=str) if isinstance(value, (set, frozenset)) else str(value)[:_LONGEST_TEXT]


def _field(name: str, value: Any) -> tuple[str, int | float | str]:
    if value is not None and not isinstance(value, (int, float, str, list, tuple, dict)):
        value = _simplify(value)
    if isinstance(value, float) or (type(value) is int and abs(value) < 1 << 63):
        return name, value
    if not isinstance(value, (str, int)) or isinstance(value, bool):
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            text = json.dumps(value, default=_simplify, allow_nan=False)
            if len(text) <= _LONGEST_TEXT:
                return f"json:{name}", text
    return name, str(value)[:_LONGEST_TEXT]


def write(topic: str, about: Mapping[str, int | str], values: Mapping[str, Any]) -> None:
    fields: dict[str, int | float | str] = {f"@{name}": value for name, value in about.items()}
    fields.update(_field(name, value) for name, value in values.items())
    _agent.record(f"profile.{topic}", fields)
