"""Reports tqdm's bars.

A bar is read when tqdm redraws it, so an iteration costs no more than before.
"""

from __future__ import annotations

import atexit
import re
from functools import wraps
from math import isclose
from time import monotonic

from . import _link
from ._numbers import number

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_INTERVAL = 0.5
_NAMED_NUMBER = re.compile(
    r"(?<![^\s,(])([^\W\d][\w./@-]*)(?:=|: ?)\s*(?:tensor\()?"
    r"([-+]?(?:nan|inf|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?))(?![\w.:/-])",
    re.IGNORECASE,
)


class _State:
    def __init__(self) -> None:
        self.id = _link.next_id()
        self.sent_at = 0.0
        self.sent: object = None
        self.n = 0.0
        # The names given to set_postfix, each with its value if that was a float.
        self.given: dict[str, float | None] = {}


def patch_tqdm(std: Any) -> None:
    if not _link.switch("JGM_TQDM", True):
        return
    tqdm = std.tqdm
    init, refresh, close, set_postfix = tqdm.__init__, tqdm.refresh, tqdm.close, tqdm.set_postfix

    @wraps(init)
    def observed_init(bar: Any, *args: Any, **kwargs: Any) -> None:
        init(bar, *args, **kwargs)
        if not bar.disable:  # a disabled bar does not count
            bar._jgm = _State()
            _report(bar, always=True)

    @wraps(refresh)
    def observed_refresh(bar: Any, *args: Any, **kwargs: Any) -> Any:
        _report(bar)
        return refresh(bar, *args, **kwargs)

    @wraps(close)
    def observed_close(bar: Any, *args: Any, **kwargs: Any) -> Any:
        _report(bar, always=True, done=True)
        return close(bar, *args, **kwargs)

    @wraps(set_postfix)
    def observed_set_postfix(bar: Any, ordered_dict: Any = None, *args: Any, **kwargs: Any) -> Any:
        if state := getattr(bar, "_jgm", None):
            given = {**ordered_dict, **kwargs} if isinstance(ordered_dict, dict) else kwargs
            state.given = {name: x if isinstance(x, float) else None for name, x in given.items()}
        return set_postfix(bar, ordered_dict, *args, **kwargs)

    def report_open_bars() -> None:
        for bar in list(getattr(tqdm, "_instances", ())):
            _report(bar, always=True)

    tqdm.__init__, tqdm.refresh, tqdm.close = observed_init, observed_refresh, observed_close
    tqdm.set_postfix = observed_set_postfix
    atexit.register(report_open_bars)


def _report(bar: Any, always: bool = False, done: bool = False) -> None:
    try:
        state: _State | None = getattr(bar, "_jgm", None)
        if state is None or not (always or monotonic() - state.sent_at >= _INTERVAL):
            return
        if done:
            bar._jgm = None
        n, total = number(bar.n) or 0.0, number(bar.total)
        rose, state.n = n > state.n, n
        if not _link.talking:
            if done:
                _link.may_talk_of_change()
            elif rose:  # tqdm redraws during a deadlock too
                _link.may_talk()
            return
        shown = (n, total, bar.desc, str(bar.postfix or ""), done)
        if shown != state.sent:
            # The state that follows the first at once, with its name or total, is not held back.
            state.sent_at, state.sent = monotonic() if n else 0.0, shown
            _link.send(
                "progress",
                id=state.id,
                name=str(bar.desc or "").strip().rstrip(":")[:256],
                n=n,
                total=total,
                unit=bar.unit,
                done=done,
                values=_values(shown[3], state.given),
            )
    except Exception:
        pass


def _values(postfix: str, given: dict[str, float | None]) -> dict[str, float]:
    """Return the numbers of a postfix, with the digits that tqdm rounded away."""
    values: dict[str, float] = {}
    for part in postfix[:2000].split(", "):
        name, _, text = part.partition("=")
        if name not in given:  # free text, in which a name is one word
            values.update((word, float(digits)) for word, digits in _NAMED_NUMBER.findall(part))
        elif found := _NAMED_NUMBER.match(f"x={text}"):
            shown, exact = float(found[2]), given[name]
            values[name] = exact if exact and isclose(exact, shown, rel_tol=0.01) else shown
    values.pop("v_num", None)  # the number of Lightning's log folder
    return values
