"""Puts an exception into the members of a message."""

from __future__ import annotations

import traceback
from types import ModuleType
from typing import Any

_LOCAL_FRAMES = 5
_MAX_LOCALS = 60
_MAX_LOCAL_LENGTH = 200


def clip(text: str, limit: int) -> str:
    """Cut out the middle. Whole words go, as half a secret would not be masked."""
    if len(text) <= limit:
        return text
    head = text[: limit // 3].rpartition(" ")[0]
    tail = text[-limit * 2 // 3 :].partition(" ")[2]
    return f"{head} [... {len(text) - len(head) - len(tail)} characters ...] {tail}"


def describe(error: BaseException, with_locals: bool = False) -> dict[str, Any]:
    kind = type(error)
    name = kind.__qualname__
    if kind.__module__ not in ("builtins", "__main__", "__mp_main__"):
        name = f"{kind.__module__}.{name}"
    try:
        message = str(error)
    except Exception:
        message = ""
    # One huge message must not push the frames out.
    parts = [
        clip(part, 8000) for part in traceback.format_exception(kind, error, error.__traceback__)
    ]
    members: dict[str, Any] = {
        "class": name,
        "message": clip(message, 4000),
        "traceback": clip("".join(parts), 20000),
    }
    if with_locals:
        members["locals"] = _locals(error)
    return members


def _locals(error: BaseException) -> dict[str, Any]:
    """Return the variables of the innermost frames, by frame."""
    frames: dict[str, Any] = {}
    room = _MAX_LOCALS
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))[-_LOCAL_FRAMES:]):
        shown = [
            (name, value)
            for name, value in frame.f_locals.items()
            if not name.startswith("__")
            and not callable(value)
            and not isinstance(value, ModuleType)
        ][:room]
        room -= len(shown)
        frames[f"{frame.f_code.co_name}:{line}"] = {name: _show(value) for name, value in shown}
    return frames


def _show(value: Any, nested: bool = False) -> Any:
    try:
        # A dict stays one, so that jgm can mask its items by their names.
        if isinstance(value, dict) and not nested:
            return {str(k)[:64]: _show(v, True) for k, v in list(value.items())[:8]}
        if value is None or isinstance(value, (bool, int, float, str)):
            return clip(value if isinstance(value, str) else repr(value), _MAX_LOCAL_LENGTH)
        # Printing a tensor would wait for a GPU that may be the trouble.
        if hasattr(value, "shape") and hasattr(value, "dtype"):
            return f"{type(value).__name__}(shape={tuple(value.shape)}, dtype={value.dtype})"
        if isinstance(value, (list, tuple, set, dict, bytes)):
            return f"{type(value).__name__} of {len(value)}"
        return clip(repr(value), _MAX_LOCAL_LENGTH)
    except Exception:
        return type(value).__name__
