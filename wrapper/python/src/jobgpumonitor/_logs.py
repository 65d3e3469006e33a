"""Reports the records of `logging`.

A handler on the root logger would turn the program's own basicConfig() off.
"""

from __future__ import annotations

import _thread

from . import _link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from logging import LogRecord
    from typing import Any

_LEVELS = {"debug": 10, "info": 20, "warning": 30, "warn": 30, "error": 40, "critical": 50}
# Formatting a record may log another.
_formatting: set[int] = set()


def patch_logging(logging: Any) -> None:
    chosen = _link.setting("JGM_LOGGING_LEVEL")
    if chosen == "off":
        return
    level = int(chosen) if chosen.isdecimal() else _LEVELS.get(chosen, _LEVELS["warning"])

    # Logger.handle() calls this once a record, before any handler.
    def filter(self: Any, record: LogRecord) -> Any:
        kept = logging.Filterer.filter(self, record)
        try:
            if kept and record.levelno >= level:
                _report(kept if isinstance(kept, logging.LogRecord) else record)
        except Exception:
            pass
        return kept

    logging.Logger.filter = filter


def _report(record: LogRecord) -> None:
    thread = _thread.get_ident()
    # From the other ranks, and from workers, only trouble is of interest.
    least = 40 if _link.forked else 30
    if thread in _formatting or not (_link.talking or record.levelno >= least):
        return
    _formatting.add(thread)
    try:
        from ._exceptions import clip, describe

        error = record.exc_info[1] if record.exc_info else None
        _link.send(
            "log",
            level=record.levelno,
            logger=record.name,
            text=clip(record.getMessage(), 4000),
            file=record.pathname,
            line=record.lineno,
            thread=record.threadName,
            **(describe(error) if error else {}),
        )
    finally:
        _formatting.discard(thread)
