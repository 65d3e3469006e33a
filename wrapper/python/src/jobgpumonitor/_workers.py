"""Failures in threads and worker processes, and the ranks that workers become.

None of these patches is on the stack of a traceback that the program prints.
"""

from __future__ import annotations

import sys

from . import _link
from ._hooks import report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _report_worker(error: BaseException | None) -> None:
    if error is not None:
        report(error, "main" if _link.joined else "worker")


def patch_threading(threading: Any) -> None:
    """Observe the step before threading.excepthook, which is the program's to replace."""
    make = threading._make_invoke_excepthook

    def make_invoke_excepthook() -> Any:
        invoke = make()

        def invoke_excepthook(thread: Any) -> None:
            error = sys.exc_info()[1]
            if error is not None and not isinstance(error, SystemExit):
                report(error, "thread", thread.name)
            invoke(thread)

        return invoke_excepthook

    threading._make_invoke_excepthook = make_invoke_excepthook


def patch_multiprocessing(process: Any) -> None:
    """A worker has no hook for its exception, but reads its own name to print it."""
    name = process.BaseProcess.name
    bootstrap = process.BaseProcess._bootstrap.__code__

    def get_name(self: Any) -> Any:
        if sys._getframe(1).f_code is bootstrap:
            _report_worker(sys.exc_info()[1])
        return name.fget(self)

    process.BaseProcess.name = name.getter(get_name)


def patch_data_loader(utils: Any) -> None:
    """A DataLoader's worker wraps its exception up for the main process."""
    wrap = utils.ExceptionWrapper.__init__

    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        wrap(self, *args, **kwargs)
        if "worker process" in str(getattr(self, "where", "")):
            _report_worker(sys.exc_info()[1])

    utils.ExceptionWrapper.__init__ = init


def patch_spawn(spawn: Any) -> None:
    """torch.multiprocessing.spawn exits from the handler of a worker's exception."""
    from functools import wraps

    run = spawn._wrap

    @wraps(run)  # it is pickled by name
    def wrap(*args: Any, **kwargs: Any) -> None:
        try:
            run(*args, **kwargs)
        except SystemExit as leaving:
            if leaving.code:
                _report_worker(leaving.__context__)
            raise

    spawn._wrap = wrap


def patch_process_group(c10d: Any) -> None:
    """Lightning's ranks, and those of torch.multiprocessing.spawn, have no RANK variable."""
    update = c10d._update_default_pg

    def update_default_pg(group: Any) -> None:
        update(group)
        try:
            if group is not None and group.size() > 1:
                _link.rank, _link.joined = group.rank(), True
                _link.hello()
        except Exception:
            pass

    c10d._update_default_pg = update_default_pg
