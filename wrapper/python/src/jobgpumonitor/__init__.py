"""Lets a program tell jgm how it is doing.

    import jobgpumonitor

    with jobgpumonitor.stage("train"):
        jobgpumonitor.log(loss=0.12, step=10)

Nothing here blocks or raises, and with monitoring off nothing is done.
"""

# Every Python of a job loads this file, _link, _numbers and _hooks before its first line.
# They import nothing that is slow to load, and leave rare work to other modules.
from __future__ import annotations

from time import time_ns

from . import _link
from ._numbers import numbers, whole

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

__all__ = ["emit", "finish", "log", "stage", "watch"]

_MAX_TEMPLATES = 256
_templates: dict[tuple[Any, ...], tuple[str, Callable[..., bytes]]] = {}
_only_plain = {float, int}.issuperset
# For each type of message: the fields that are its members, and the member that takes the rest.
_OWN_MEMBERS = {
    "stage": (("name", "done", "error"), "fields"),
    "progress": (("name", "n", "total", "unit", "done"), "values"),
}


def log(values: Mapping[str, Any] | None = None, /, step: Any = None, **named: Any) -> None:
    """Record numbers by name: `log(loss=0.12, step=10)` or `log({"val/acc": 0.9})`.

    numpy and torch scalars count as numbers, NaN and infinity are kept, and a
    nested dict gives dotted names. Anything else is left out.
    """
    try:
        if not _link.talking and not _link.may_talk():
            return
        if values is not None:
            named = {**values, **named}
            step = named.pop("step", step)
        if not _only_plain(map(type, named.values())):
            named = numbers(named)
        names = tuple(named)
        template, pack = _templates.get(names) or _template(names)
        if type(step) is not int:
            step = "null" if step is None else whole(step)
        _link.send_line((template % (time_ns(), step, pack(*named.values()).hex())).encode())
    except Exception:
        pass


def _template(names: tuple[Any, ...]) -> tuple[str, Callable[..., bytes]]:
    # Decimal digits would take longer than all the rest of a call.
    from _struct import Struct

    if len(_templates) >= _MAX_TEMPLATES:
        _templates.clear()
    listed = _link.encode([str(name) for name in names]).decode().replace("%", "%%")
    template = '{"type":"values","time_ns":%d,"step":%s,"packed":"%s","names":' + listed + "}\n"
    made = _templates[names] = template, Struct(f">{len(names)}d").pack
    return made


def emit(type: str, /, **fields: Any) -> None:
    """Record the event `jgm.custom.<type>`: `emit("checkpoint", path=path)`.

    Three types mean what they do to `jgm emit`: `emit("stage", name="eval")` begins
    a stage that lasts until the next, `emit("progress", n=3, total=10)` moves a bar,
    and `emit("values", ...)` is `log(...)`.
    """
    try:
        if type == "values":
            log(fields)
        elif type not in _OWN_MEMBERS:
            _link.send("event", name=str(type), fields=fields)
        elif _link.may_talk_of_change() if type == "stage" else _link.may_talk():
            own, rest = _OWN_MEMBERS[type]
            members = {name: fields.pop(name) for name in own if name in fields}
            _link.send(type, **members, **{rest: fields})
    except Exception:
        pass


class stage:
    """A named part of the program, which becomes a span: `with stage("eval"):`.

    Stages nest. `@stage("eval")` makes one of each call of a function.
    """

    def __init__(self, name: str, /, **fields: Any) -> None:
        self._name = name
        self._fields = fields
        self._open: list[int] = []

    def __enter__(self) -> None:
        self._open.append(_link.next_id())
        if _link.may_talk_of_change():
            _link.send("stage", id=self._open[-1], name=str(self._name), fields=self._fields)

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: object) -> None:
        ordinary = kind is GeneratorExit or (isinstance(error, SystemExit) and not error.code)
        failure = None if kind is None or ordinary else kind.__name__
        id = self._open.pop()
        if _link.may_talk_of_change():
            _link.send("stage", id=id, done=True, error=failure)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        from functools import wraps

        @wraps(function)
        def staged(*args: Any, **kwargs: Any) -> Any:
            with stage(self._name, **self._fields):
                return function(*args, **kwargs)

        return staged


def watch(name: str | None = None) -> bool:
    """Start recording this process, and return whether it is being recorded.

    Outside `jgm run` this starts `jgm` beside the process. `name` names the run.
    """
    try:
        from . import _beside

        return _beside.watch(name)
    except Exception:
        return False


def finish(code: int = 0) -> None:
    """End the run that `watch()` began, with an exit code. Under `jgm run`, do nothing."""
    try:
        from . import _beside

        _beside.finish(int(code))
    except Exception:
        pass
