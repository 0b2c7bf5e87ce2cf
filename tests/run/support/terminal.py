"""Runs a program on a pseudo-terminal, and keeps its screen as a terminal would."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import time

import pyte

from support import PATIENCE, environment

UP, DOWN, RIGHT, LEFT = "\x1bOA", "\x1bOB", "\x1bOC", "\x1bOD"
ENTER, TAB, BACK, CLEAR = "\r", "\t", "\x7f", "\x15"


class Screen(pyte.Screen):
    """Adds three of xterm's sequences that curses uses and pyte lacks."""

    last = " "

    def draw(self, data):
        self.last = data[-1]
        super().draw(data)

    def repeat(self, count=1):
        self.draw(self.last * count)

    def scroll(self, count, edge, step):
        row = self.cursor.y
        self.cursor.y = (self.margins or (0, self.lines - 1))[edge]
        for _ in range(count or 1):
            step()
        self.cursor.y = row

    def scroll_up(self, count=1):
        self.scroll(count, 1, self.index)

    def scroll_down(self, count=1):
        self.scroll(count, 0, self.reverse_index)


class Stream(pyte.ByteStream):
    csi = pyte.ByteStream.csi | {"b": "repeat", "S": "scroll_up", "T": "scroll_down"}
    events = pyte.ByteStream.events | set(csi.values())


class Terminal:
    def __init__(self, *command, size=(80, 24), env=None, stdin=None, cwd=None):
        self.master, self.slave = pty.openpty()
        self.stream = Stream(Screen(*size))
        self.output = b""
        self.drawn = self.expected = 0  # how far into the output the screen and expect() have come
        self.resize(*size)
        self.first_modes = self.modes()
        unset = ("NO_COLOR", "COLUMNS", "LINES")
        variables = {name: value for name, value in environment().items() if name not in unset}
        self.process = subprocess.Popen(
            ["setsid", "--ctty", "sh", "-c", f'exec "$@" <{stdin or "&0"}', "sh", *map(str, command)],
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env={**variables, "TERM": "xterm-256color", "LC_ALL": "C.UTF-8", **(env or {})},
            cwd=cwd,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.hang_up()
        os.close(self.slave)

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
        self.master = None

    @property
    def screen(self):
        """Brought up to date only when asked for, since that takes longer than the program does."""
        self.stream.feed(self.output[self.drawn :])
        self.drawn = len(self.output)
        return self.stream.listener

    def modes(self):
        return termios.tcgetattr(self.slave)

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    @property
    def lines(self):
        rows, columns = range(self.screen.lines), range(self.screen.columns)
        return ["".join(self.screen.buffer[y][x].data for x in columns).rstrip() for y in rows]

    @property
    def text(self):
        return "\n".join(self.lines)

    def read(self, seconds):
        """Takes in what comes within that time. Returns whether anything did."""
        if not select.select([self.master], [], [], seconds)[0]:
            return False
        self.output += os.read(self.master, 1 << 16)
        return True

    def expect(self, text):
        """Waits for `text` in the raw output, and returns what came between the last one expected and this."""
        start = self.expected
        while (found := self.output.find(text.encode(), start)) < 0:
            assert self.read(PATIENCE), f"no {text!r} in {self.output[start:]!r}"
        self.expected = found + len(text.encode())
        return self.output[start:found].decode(errors="replace")

    def until(self, condition):
        """Waits until the screen matches a pattern, or a function is true, and returns the result."""
        test = condition if callable(condition) else lambda: re.search(condition, self.text, re.MULTILINE)
        deadline = time.monotonic() + PATIENCE
        while True:
            ended = self.process.poll() is not None
            while self.read(0.01):
                pass
            if result := test():
                return result
            assert not ended, f"it ended with {self.process.returncode} before {condition}:\n{self.text}"
            assert time.monotonic() < deadline, f"never saw {condition}:\n{self.text}"
            self.read(0.1)

    def send(self, keys):
        os.write(self.master, keys.encode())

    def type(self, keys, then):
        self.send(keys)
        return self.expect(then)

    def finish(self):
        self.until(lambda: self.process.poll() is not None)
        while self.read(0):
            pass
        return self.process.returncode


class Memview(Terminal):
    def __init__(self, *arguments, **options):
        super().__init__(os.environ.get("MEMVIEW", "memview"), *arguments, **options)

    def settle(self):
        """Waits until every key so far has been drawn, and nothing is loading. It clears the footer's message."""
        self.until(r"\[\w[\w-]*\]")
        self.send("/")
        self.until(lambda: re.fullmatch(r" /( +following)?", self.lines[-1]))
        self.send("\x1b")
        self.until(lambda: " q quit" in self.lines[-1])
        return self

    def press(self, keys):
        self.send(keys)
        return self.settle()

    def show(self, view):
        self.settle()
        names = re.findall(r"\[?[A-Z][\w-]*", self.lines[1])
        current = next(index for index, name in enumerate(names) if name.startswith("["))
        return self.press(TAB * (([name.lstrip("[") for name in names].index(view) - current) % len(names)))

    def click(self, x, y, button=0):
        return self.press(f"\x1b[<{button};{x + 1};{y + 1}M\x1b[<{button};{x + 1};{y + 1}m")

    def find(self, text):
        """The column and row at which `text` first stands."""
        return next((line.index(text), y) for y, line in enumerate(self.lines) if text in line)
