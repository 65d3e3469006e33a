"""Finds the numbers among what a program logs, without importing numpy or torch."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_MAX_NESTING = 4


def number(value: Any) -> float | None:
    if value is None or isinstance(value, (str, bytes)):
        return None
    try:
        # float() of a tensor that requires a gradient warns; item() does not.
        return float(value.item() if hasattr(value, "item") else value)
    except Exception:
        return None


def numbers(values: Mapping[Any, Any], prefix: str = "", depth: int = 1) -> dict[str, float]:
    found = {}
    for name, value in values.items():
        if type(value) is float:
            found[f"{prefix}{name}"] = value
        elif isinstance(value, dict):
            if depth < _MAX_NESTING:
                found.update(numbers(value, f"{prefix}{name}.", depth + 1))
        elif (x := number(value)) is not None:
            found[f"{prefix}{name}"] = x
    return found


def whole(value: Any) -> str:
    """Return a step as JSON."""
    x = number(value)
    return "null" if x is None or x - x != 0 else str(int(x))
