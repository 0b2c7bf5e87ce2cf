"""memcap.record(): a recording that a script or notebook starts itself."""

from __future__ import annotations

import atexit
import contextlib
import importlib
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from memcap import _agent, attach, marks
from memcap._core import current, state
from memcap._hooks import profiling

_ANSWER_FIELDS = 4
_PATIENCE_SECONDS = 300

_active: Recording | None = None


class Recording:
    """A recording under way. `path` is its trace, or None if the configuration disables it."""

    def __init__(self, path: str | None, cleanup: contextlib.ExitStack) -> None:
        self.path = Path(path).absolute() if path else None
        self._cleanup = cleanup
        self._pid = os.getpid()
        atexit.register(self._stop_at_exit)

    def stop(self) -> None:
        """End the recording, and return once the trace is complete. Calling it again does nothing."""
        global _active
        if os.getpid() != self._pid:
            self._cleanup.pop_all()  # the recording is the parent's
        if _active is self:
            _active = None
        atexit.unregister(self._stop_at_exit)
        self._cleanup.close()

    def _stop_at_exit(self) -> None:
        state.note_uncaught()
        self.stop()

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def record(
    path: str | os.PathLike[str] = "trace.zst",
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    force: bool = False,
    quiet: bool = False,
) -> Recording:
    """Record this process from now until the `with` block ends, `stop()` is called, or the process exits.

    `path`, `force` and `quiet` are memcap's -o, --force and -q. `config` is a YAML file, or the same keys as a dict.
    Raises ValueError for a bad configuration, and OSError if the trace cannot be created.
    Where the process is being recorded already, that recording goes on, and this one is a span in it.
    """
    global _active
    if _is_recorded():
        return _join_outer(os.fspath(path), config)
    options = ["--output", os.fspath(path), *(["--force"] if force else []), *(["--quiet"] if quiet else [])]
    if config is not None:
        options += _options_for(config)

    with contextlib.ExitStack() as cleanup:
        verdict, detail, trace, configuration = _ask_memcap(options, cleanup)
        if verdict == "ready":
            attach.start(detail)
            cleanup.callback(attach.stop)
        if configuration:
            cleanup.callback(profiling.end)
            profiling.start(configuration, strict=True)
        _active = Recording(trace, cleanup.pop_all())
    return _active


def _options_for(config: object) -> list[str]:
    """For a path, a mapping or a dataclass. Callables stay in this process."""
    from memcap._hooks.profiling import settings  # and with it PyTorch, so that the hooks go on at once

    return ["-c", settings.as_option(config)]


def _is_recorded() -> bool:
    if "MEMCAP_SESSION" in os.environ:
        importlib.import_module("torch")  # which is when memcap attaches, if it is still there
    return _agent.is_recording() or (_active is not None and _active.path is not None)


def _forget_in_child() -> None:
    global _active
    _active = None


os.register_at_fork(after_in_child=_forget_in_child)


def _join_outer(path: str, config: object) -> Recording:
    outer = str(_active.path) if _active else os.environ.get("MEMCAP_TRACE")
    message = f"memcap: already recording to {outer}, so {path} is not written; this part is the span {path!r} there"
    with contextlib.ExitStack() as cleanup:
        if config is not None and current.session is not None:
            message += ", and that recording's configuration holds in place of config="
        elif config is not None and (configuration := _resolve(config)):
            cleanup.callback(profiling.end)
            profiling.start(configuration, strict=True)
            message += f"; for its statistics files, run: memreport stats {outer}"
        print(message, file=sys.stderr)
        cleanup.enter_context(marks.span(path))
        return Recording(outer, cleanup.pop_all())


def _resolve(config: object) -> str:
    """Only memcap reads configurations, so one is started with nothing to record."""
    with contextlib.ExitStack() as cleanup:
        return _ask_memcap(["--output", os.devnull, "--quiet", *_options_for(config)], cleanup)[-1]


def _ask_memcap(options: list[str], cleanup: contextlib.ExitStack) -> list[str]:
    """Its verdict, its address, the trace and the configuration. It records until `cleanup` closes."""
    channel = cleanup.enter_context(_start_memcap(options))
    cleanup.callback(_wait_for_trace, channel)
    verdict, detail, *_ = answer = _read_answer(channel)
    if verdict == "invalid":
        raise ValueError(detail)
    if verdict == "failed":
        raise OSError(detail)
    return answer


def _find_program() -> str:
    """The memcap that was installed with this package, since a notebook's PATH often lacks it."""
    nearby = [folder / "bin" for folder in Path(__file__).absolute().parents[1:5]] + [Path(sys.executable).parent]
    program = shutil.which("memcap", path=os.pathsep.join(map(str, nearby))) or shutil.which("memcap")
    if program is None:
        raise FileNotFoundError("the memcap program is missing; install memcap with this environment's pip")
    return program


def _start_memcap(options: list[str]) -> socket.socket:
    """The program puts itself in the background, and keeps its end of the socket until the trace is complete."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [_find_program(), "--serve", str(os.getpid()), *options]
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=theirs.fileno(), check=False)
    ours.settimeout(_PATIENCE_SECONDS)
    return ours


def _read_answer(channel: socket.socket) -> list[str]:
    answer = b""
    while answer.count(0) < _ANSWER_FIELDS:
        more = channel.recv(1 << 16)
        if not more:
            raise OSError("memcap ended before it began to record")
        answer += more
    return [os.fsdecode(field) for field in answer.split(b"\0")[:_ANSWER_FIELDS]]


def _wait_for_trace(channel: socket.socket) -> None:
    with contextlib.suppress(OSError):
        channel.send(b".", socket.MSG_NOSIGNAL)
        channel.recv(1)
