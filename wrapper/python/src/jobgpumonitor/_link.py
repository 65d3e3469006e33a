"""The connection to jgm, and whether this process should speak on it.

A message is written at once, so a SIGKILL cannot lose it. Only while the socket
is full do messages wait here, and a thread lives for just that long.
"""

from __future__ import annotations

import _socket
import _thread
import atexit
import fcntl
import os
import sys
from _collections import deque  # type: ignore[import-not-found]
from _json import encode_basestring
from time import monotonic, sleep, time_ns

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MAX_MESSAGE = 128 << 10
_MAX_NESTING = 8
_SOCKET_BUFFER = 4 << 20
_BACKLOG = 10 << 20
_FLAGS = _socket.MSG_DONTWAIT | _socket.MSG_NOSIGNAL
# Far from the numbers that a program opens, inherits or duplicates onto.
_HIGH_FD = 900

# Pairs of a rank's variable and one that shows there are several. The innermost
# launcher comes first: torchrun may run under mpirun, and mpirun under srun.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)

talking = False
"""Whether progress and values are sent."""
rank: int | None = None
forked = False
joined = False
"""Whether this very process joined a process group, and so is a rank and no mere worker."""
on_reconnect: Callable[[], object] | None = None

_socket_now: _socket.socket | None = None
_tried = False
_last_step = 0.0
_last_id = 0
_dropped = 0
_urgent: deque[bytes] = deque(maxlen=64)
_waiting: deque[bytes] = deque()
_unsent = b""
# Never waited for: a signal handler or a finalizer may send in the middle of a send.
_writing = _thread.allocate_lock()
# gevent replaces these later.
_start_thread, _new_lock = _thread.start_new_thread, _thread.allocate_lock


def setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def switch(name: str, default: bool) -> bool:
    others = ("0", "false", "no", "off") if default else ("1", "true", "yes", "on")
    return default != (setting(name) in others)


def next_id() -> int:
    global _last_id
    _last_id += 1
    return _last_id


def out_of_the_way(fd: int) -> int:
    """Move a descriptor to a high number, if the limit on open files allows."""
    try:
        high = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, _HIGH_FD)
    except OSError:
        return fd
    os.close(fd)
    return high


def connected() -> bool:
    """Connect on first use, and say whether jgm is listening."""
    global _tried, rank
    if not _tried:
        _tried = True
        if not joined:
            rank = _rank_in_environment()
        atexit.register(leave)
        os.register_at_fork(after_in_child=_after_fork)
        connect()
    return _socket_now is not None


def _rank_in_environment() -> int | None:
    for own, size in _LAUNCHERS:
        if setting(own).isdecimal() and setting(size) not in ("", "1"):
            return int(setting(own))
    return None


def connect() -> None:
    global _socket_now
    path = os.environ.get("JGM_SOCKET")
    if not path or switch("JGM_DISABLED", False):
        return
    sock = None
    try:
        fd = out_of_the_way(_socket.socket(_socket.AF_UNIX).detach())
        sock = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, fd)
        sock.setblocking(False)
        sock.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, _SOCKET_BUFFER)  # as far as allowed
        sock.connect(path)
    except OSError:  # as on the other nodes of `jgm run -- srun ...`
        if sock:
            sock.close()
        return
    _socket_now = sock
    if forked:
        hello()
    else:
        hello(python=sys.version.split()[0], executable=sys.executable, packages=_packages())


_PACKAGES = frozenset(
    "accelerate datasets deepspeed diffusers flash_attn flax jax jaxlib keras lightning numpy "
    "nvidia_nccl_cu11 nvidia_nccl_cu12 nvidia_nccl_cu13 peft pytorch_lightning ray scikit_learn "
    "tensorflow torch torchvision transformers triton vllm xformers xgboost".split()
)


def _packages() -> dict[str, str]:
    found: dict[str, str] = {}
    for folder in sys.path:
        try:
            entries = os.listdir(folder) if folder.endswith("-packages") else []
        except OSError:
            continue
        for entry in entries:
            if entry.endswith("-info"):  # NAME-VERSION.dist-info, NAME-VERSION-pyX.Y.egg-info
                name, *rest = entry.rpartition(".")[0].lower().split("-")
                if rest and name in _PACKAGES:
                    found.setdefault(name, rest[0])
    return dict(sorted(found.items()))


def hello(stacks: int | None = None, **about: Any) -> None:
    """Say who this process is, and pass the pipe that its stacks will come through."""
    global talking
    mode = setting("JGM_RANK_MODE")
    if rank and mode == "off":
        disconnect()
    sock = _socket_now
    if sock is None:
        return
    spawned = any(
        word.startswith("from multiprocessing.") for word in getattr(sys, "orig_argv", ())
    )
    spawned = spawned or "--multiprocessing-fork" in getattr(sys, "argv", ())
    worker = not joined and (forked or (spawned and rank is not None))
    talking = not worker and (not rank or mode == "all")
    line = _line("hello", {"rank": rank, "worker": worker, **about})
    if stacks is None:
        send_line(line)
    elif not _unsent:
        passed = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, stacks.to_bytes(4, sys.byteorder))
        sock.sendmsg([line], [passed], _FLAGS)


def may_talk() -> bool:
    """Say whether to report a step. A quiet rank tells jgm only that it is not stuck."""
    global _last_step
    if connected() and not talking and (joined or not forked) and monotonic() - _last_step > 0.25:
        _last_step = monotonic()
        send_line(b'{"type":"step"}\n')
    return talking


def may_talk_of_change() -> bool:
    """Say whether to report a stage, or a bar's end. A quiet rank tells of a change of pace."""
    if not may_talk() and (joined or not forked):
        send("step", done=True)
    return talking


def disconnect() -> None:
    global _socket_now, talking
    sock, _socket_now, talking = _socket_now, None, False
    try:
        if sock:
            sock.close()
    except OSError:  # the program has closed all its descriptors
        pass


def leave() -> None:
    """Fall silent at exit. The descriptor stays open, as the process may yet hang or crash."""
    global _socket_now, talking
    drain()
    sock, _socket_now, talking = _socket_now, None, False
    if sock:
        sock.detach()


def _after_fork() -> None:
    global forked, joined, _writing, _unsent, _dropped
    forked, joined, _writing, _unsent, _dropped = True, False, _new_lock(), b"", 0
    _urgent.clear()
    _waiting.clear()
    try:
        if _socket_now:
            disconnect()
            connect()
        if on_reconnect:
            on_reconnect()
    except Exception:
        pass


def encode(value: Any, depth: int = -1) -> bytes:
    """Return JSON. The json module takes longer to import than all of this package."""
    if value is None:
        return b"null"
    if isinstance(value, bool):
        return b"true" if value else b"false"
    if isinstance(value, int):
        return b"%d" % value
    if isinstance(value, float):
        return (b"%a" if value - value == 0 else b'"%a"') % float(value)
    if isinstance(value, (dict, list, tuple, set)):
        if depth >= _MAX_NESTING:
            return b'"..."'
        if isinstance(value, dict):
            pairs = (encode(str(k)) + b":" + encode(v, depth + 1) for k, v in value.items())
            return b"{" + b",".join(pairs) + b"}"
        return b"[" + b",".join(encode(item, depth + 1) for item in value) + b"]"
    if getattr(value, "shape", None) == () and isinstance(value.item(), (int, float)):
        return encode(value.item())
    return encode_basestring(str(value)).encode("utf-8", "replace")


def _line(kind: str, members: dict[str, Any]) -> bytes:
    # jgm refuses a line that is too long, and says so; it need not see all of it.
    return encode({"type": kind, "time_ns": time_ns(), **members})[:MAX_MESSAGE] + b"\n"


def send(kind: str, /, **members: Any) -> None:
    try:
        if connected():
            line = _line(kind, members)
            if kind == "exception":
                _urgent.append(line)
                line = b""
            send_line(line)
    except Exception:
        pass


def send_line(line: bytes) -> None:
    global _dropped
    _waiting.append(line)
    while _writing.acquire(False):
        handed_over = False
        try:
            if not _write():
                _start_thread(_write_backlog, ())
                handed_over = True
        except RuntimeError:  # no thread to be had, as at exit; the next message tries again
            break
        finally:
            if not handed_over:
                _writing.release()
        if handed_over or not _waiting:  # else another thread's came meanwhile
            return
    if len(_waiting) * len(line) > _BACKLOG:
        _waiting.popleft()
        _dropped += 1


def _write() -> bool:
    """Write what waits, and return False if the socket is full."""
    global _unsent
    while _unsent or _waiting:
        if not _unsent:
            _unsent = _batch() if len(_waiting) > 1 or _urgent else _waiting.popleft()
        try:
            _unsent = _unsent[_socket_now.send(_unsent, _FLAGS) :] if _socket_now else b""
        except BlockingIOError:
            return False
        except OSError:
            disconnect()
    return True


def _batch() -> bytes:
    global _dropped
    lines = [_urgent.popleft() for _ in range(len(_urgent))]
    lines += [_waiting.popleft() for _ in range(min(len(_waiting), 1000))]
    if _dropped:
        lines.append(b'{"type":"dropped","count":%d}\n' % _dropped)
        _dropped = 0
    return b"".join(lines)


def _write_backlog() -> None:
    try:
        while not _write():
            sleep(0.002)
    except Exception:
        return
    finally:
        _writing.release()
    if _waiting:
        send_line(b"")


def drain() -> None:
    """Give a backlog a second to leave, before the process does."""
    deadline = monotonic() + 1
    while _socket_now and (_unsent or _waiting) and monotonic() < deadline:
        sleep(0.002)
        send_line(b"")
