"""What makes a program report without a line of code."""

from __future__ import annotations

import atexit
import os
import stat
import sys

from . import _link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType, TracebackType
    from typing import Any

# When the program imports one of these modules, it is given to a function of ours.
_PATCHES = {
    "threading": ("_workers", "patch_threading"),
    "multiprocessing.process": ("_workers", "patch_multiprocessing"),
    "torch._utils": ("_workers", "patch_data_loader"),
    "torch.multiprocessing.spawn": ("_workers", "patch_spawn"),
    "torch.distributed.distributed_c10d": ("_workers", "patch_process_group"),
    "logging": ("_logs", "patch_logging"),
    "tqdm.std": ("_progress", "patch_tqdm"),
    "transformers.trainer_callback": ("_trainers", "patch_transformers"),
    "lightning.pytorch.trainer.connectors.logger_connector": ("_trainers", "patch_lightning"),
    "pytorch_lightning.trainer.connectors.logger_connector": ("_trainers", "patch_lightning"),
}

_installed = False
_stack_pipe: tuple[int, os.stat_result] | None = None
_reported: BaseException | None = None


def install(line_buffering: bool = True) -> None:
    """Install the hooks, once, if jgm is listening."""
    global _installed
    if _installed or not _link.connected():
        return
    _installed = True
    _watch_main_thread()
    for name in _PATCHES:
        if name in sys.modules:
            _patch(name)
    sys.meta_path.insert(0, _Finder())
    if _link.switch("JGM_FAULTHANDLER", True):
        _watch_stacks()
    if line_buffering and not _link.switch("JGM_KEEP_BUFFERING", False) and _stdout_is_pipe():
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]


def _stdout_is_pipe() -> bool:
    return sys.stdout is sys.__stdout__ is not None and stat.S_ISFIFO(os.fstat(1).st_mode)


def _watch_main_thread() -> None:
    previous = sys.excepthook

    def excepthook(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        report_fatal()
        previous(kind, error, trace)

    sys.excepthook = excepthook
    # Libraries compare the two to see whether the program has a hook of its own.
    if previous is sys.__excepthook__:
        sys.__excepthook__ = excepthook
    # The program may replace the hook and never call ours.
    atexit.register(report_fatal)


def report_fatal() -> BaseException | None:
    """Report, once, the exception that ends the program, and return it."""
    global _reported
    error: BaseException | None = getattr(sys, "last_value", None)
    if error is None or hasattr(sys, "ps1"):
        return None
    # Test runners and GUI toolkits set last_value for errors that the program survives.
    trace = error.__traceback__
    if trace and (
        trace.tb_frame.f_back
        or trace.tb_frame.f_globals.get("__name__") not in ("__main__", "runpy")
    ):
        return None
    if error is not _reported:
        _reported = error
        report(error, "worker" if _link.forked and not _link.joined else "main")
    return error


def report(error: BaseException, origin: str, thread: str | None = None) -> None:
    """Report an exception that nothing caught."""
    try:
        from ._exceptions import describe

        members = describe(error, with_locals=_link.switch("JGM_CAPTURE_LOCALS", False))
    except Exception:  # out of memory or of descriptors, so nothing can be imported
        members = {"class": type(error).__name__, "message": getattr(error, "strerror", None)}
    _link.send("exception", origin=origin, thread=thread, **members)
    if origin != "thread":
        _link.drain()


def _watch_stacks() -> None:
    import _signal  # type: ignore[import-not-found]
    import faulthandler

    fd = _renew_stack_pipe()
    if fd is None:
        return
    _link.on_reconnect = _renew_stack_pipe
    # These handlers are in C, so they run while another thread holds the GIL.
    faulthandler.register(_signal.SIGURG, fd, all_threads=True)
    if not faulthandler.is_enabled():
        faulthandler.enable(fd)


def _renew_stack_pipe() -> int | None:
    """Give this process a pipe of its own, under the number that faulthandler knows."""
    global _stack_pipe
    if _stack_pipe and not os.path.samestat(os.fstat(_stack_pipe[0]), _stack_pipe[1]):
        return None  # the program has closed ours, and the number is now its own
    reader, writer = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
    if _stack_pipe:
        fd = os.dup2(writer, _stack_pipe[0], inheritable=False)
        os.close(writer)
    else:
        fd = _link.out_of_the_way(writer)
    _stack_pipe = fd, os.fstat(fd)
    try:
        _link.hello(stacks=reader)
    finally:
        os.close(reader)
    return fd


def _patch(name: str) -> None:
    ours, function = _PATCHES[name]
    try:
        getattr(__import__(f"{__package__}.{ours}", fromlist=[function]), function)(
            sys.modules[name]
        )
    except Exception:  # a version that we do not know, which then runs unobserved
        pass


class _Finder:
    """Finds nothing itself, but has the modules in _PATCHES patched once they have loaded."""

    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        # Other finders of this kind ask all the finders in turn, as we do.
        if name not in _PATCHES or name in self._finding:
            return None
        self._finding.add(name)
        try:
            for finder in sys.meta_path:
                spec = (
                    finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                )
                if spec:
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = _Loader(spec)  # type: ignore[assignment]
                    return spec
            return None
        finally:
            self._finding.discard(name)


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        _patch(self._spec.name)
