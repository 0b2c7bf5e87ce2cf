"""Times memview on one trace, and prints JSON. usage: viewer.py TRACE"""

import json
import re
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "run" / "support"))
from terminal import LEFT, RIGHT, TAB, Memview

# Every way to move, at every zoom, and then in every view with a mark set.
KEYS = [LEFT, RIGHT, "L", "[", "]", ",", ".", "^", "$", "p", *["+", LEFT] * 22, *"-" * 22, "i", "[", "z", "t", "t", "m"]
KEYS += [key for _ in range(6) for key in (TAB, LEFT, "[", "s", "u")] + [TAB, "0"]


def main_thread_seconds(viewer):
    pid = viewer.process.pid
    return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9


def seconds_until(viewer, text, start):
    viewer.expect(text)
    return time.perf_counter() - start


def time_key(viewer, key):
    viewer.expected = len(viewer.output)
    used, start = main_thread_seconds(viewer), time.perf_counter()
    viewer.send(key + "\x0c")  # Ctrl-L, so that even a key that changes nothing is answered
    seconds = seconds_until(viewer, "\x1b[H\x1b[2J", start)
    viewer.until(lambda: not re.search("working|loading", viewer.lines[-1]))
    return {"key": key, "seconds": seconds, "cpu_seconds": main_thread_seconds(viewer) - used}


def measure(trace):
    start = time.perf_counter()
    with Memview(trace, size=(250, 70)) as viewer:
        figures = {"first_screen_seconds": seconds_until(viewer, "[Timeline]", start)}
        figures["first_screen_cpu_seconds"] = main_thread_seconds(viewer)
        viewer.until(lambda: "quit" in viewer.lines[-1] and "loading" not in viewer.lines[-1])
        figures["loaded_seconds"] = time.perf_counter() - start
        keys = [time_key(viewer, key) for key in KEYS]
        status = Path(f"/proc/{viewer.process.pid}/status").read_text()
    return figures | {
        "slowest_key": max(keys, key=lambda key: key["seconds"]),
        "costliest_key": max(keys, key=lambda key: key["cpu_seconds"]),
        "median_key_seconds": sorted(key["seconds"] for key in keys)[len(keys) // 2],
        "peak_rss": int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10,
    }


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1])))
