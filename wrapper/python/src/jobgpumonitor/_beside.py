"""Starts jgm beside a process that no `jgm run` wraps, and tells it how the process ends."""

from __future__ import annotations

import atexit
import os
import sys

from . import _hooks, _link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, NoReturn

_PATIENCE = 5


class _Recorder:
    """A jgm that this process started."""

    def __init__(self, name: str | None) -> None:
        import json
        import subprocess

        self.owner = os.getpid()
        command = [_find_jgm(), "beside", "--pid", str(self.owner)]
        command += ["--name", name] if name else []
        # jgm holds the other end of this pipe until it exits.
        reader, writer = os.pipe()
        self.alive = _link.out_of_the_way(reader)
        try:
            # By way of a shell, so that the program has no child that it did not
            # start; in a session of its own, so that Ctrl-C does not end the record.
            started = subprocess.run(
                ["/bin/sh", "-c", '"$@" &', "sh", *command],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                pass_fds=[writer],
                start_new_session=True,
                timeout=_PATIENCE,
                check=False,
            )
        finally:
            os.close(writer)
        variables: dict[str, str] = json.loads(started.stdout or "{}")
        self.replaced = {name: os.environ.get(name) for name in variables}
        os.environ.update(variables)

    def wait(self) -> None:
        """Wait for the files to be written: a scheduler kills what a job leaves behind."""
        import select

        poll = select.poll()
        poll.register(self.alive, select.POLLIN)
        poll.poll(_PATIENCE * 1000)
        os.close(self.alive)
        for name, value in self.replaced.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


class _Ending:
    """Works out the exit code, which only a parent is told."""

    def __init__(self) -> None:
        self.main: FrameType | None = None
        self.asked: int | None = None
        leave = sys.exit

        def exit(code: Any = None, /) -> NoReturn:
            self.asked = code if isinstance(code, int) else int(code is not None)
            leave(code)

        sys.exit = exit
        frame: FrameType | None = sys._getframe()
        while frame:
            self._see(frame)
            frame = frame.f_back
        if self.main is None and sys.getprofile() is None:  # JGM_AUTO: the program is yet to start
            sys.setprofile(self._await_main)

    def _see(self, frame: FrameType) -> None:
        if frame.f_globals.get("__name__") == "__main__" and frame.f_code.co_name == "<module>":
            self.main = frame

    def _await_main(self, frame: FrameType, event: str, arg: object) -> None:
        self._see(frame)
        if self.main:
            sys.setprofile(None)

    def code(self) -> int | None:
        """Return the exit code, or None after a `raise SystemExit`, which nothing can observe."""
        from opcode import opname

        if error := _hooks.report_fatal():
            return 130 if isinstance(error, KeyboardInterrupt) else 1
        main = self.main
        if main is None or opname[main.f_code.co_code[main.f_lasti]].startswith("RETURN_"):
            return 0
        return self.asked


_recorder: _Recorder | None = None
_ending: _Ending | None = None


def _find_jgm() -> str:
    import shutil
    import site

    # Where pip puts the wheel's program: in an environment, with --user, with --target.
    folders = [os.path.dirname(sys.executable), os.path.join(site.getuserbase(), "bin")]
    folders.append(os.path.join(os.path.dirname(os.path.dirname(__file__)), "bin"))
    found = shutil.which("jgm", path=os.pathsep.join([*folders, *os.get_exec_path()]))
    if found is None:
        raise FileNotFoundError("there is no jgm on PATH")
    return found


def watch(name: str | None) -> bool:
    global _recorder, _ending
    if _link.switch("JGM_DISABLED", False):
        return False
    if not _link.connected() and not _link.forked and not (_link.rank and _ranks_off()):
        try:
            _recorder = _Recorder(name)
        except Exception as error:
            print(f"jgm: this process is not recorded: {error}", file=sys.stderr)
            return False
        _link.connect()
        if _link.on_reconnect:
            _link.on_reconnect()
        if _ending is None:
            _ending = _Ending()
            atexit.register(_finish_at_exit)
        # stdout is as the program was given it.
        _hooks.install(line_buffering=False)
    _hooks.install()
    return _link.connected()


def _ranks_off() -> bool:
    return _link.setting("JGM_RANK_MODE") == "off"


def _finish_at_exit() -> None:
    try:
        code = _ending.code() if _ending else None
        if code is not None:
            finish(code)
    except Exception:
        pass


def finish(code: int) -> None:
    global _recorder
    recorder = _recorder
    if recorder and recorder.owner == os.getpid():
        _recorder = None
        _link.send("finish", code=code)
        _link.drain()
        _link.disconnect()
        recorder.wait()
