"""Input past a parser's limit is refused in one line, under a cap on memory and on processor time."""

import json
import pickle
import resource
import struct
import subprocess

import pytest

from dump_support import refusal
from handmade_dumps import MIB, entry, segment, snapshot, training_snapshot
from support import run

PROTOCOL = b"\x80\x04"


def capped(memory=512 * MIB):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    return cap


def squeezed(data, times=1):
    for _ in range(times):
        data = subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout
    return data


def nested_without_marks():
    return PROTOCOL + b"]" * 2000 + b"a" * 1999 + b"."


def many_strings():
    size = 60_000
    return PROTOCOL + b"".join(
        b"X" + struct.pack("<Ii", size, index) + b"x" * (size - 4) + b"0" for index in range(2400)
    )


def many_names():
    event = '{"ph":"X","cat":"user_annotation","name":"%d' + "x" * 60_000 + '"},'
    return ("[" + "".join(event % index for index in range(2400))).encode()


def shared_blocks():
    blocks = [{"size": 512, "state": "inactive"} for _ in range(3000)]
    return pickle.dumps([segment(index, 1) | {"blocks": blocks} for index in range(3000)])


def repeated_events():
    return pickle.dumps({"segments": [], "device_traces": [[entry("alloc", 0, 1)] * (2 << 20)]})


PAST_A_LIMIT = {
    "marks": (lambda: PROTOCOL + b"(" * 100_000, "nested"),
    "lists in a pickle": (nested_without_marks, "nested"),
    "lists in JSON": (lambda: b"[" * 100_000, "nested"),
    "a string in a pickle": (lambda: PROTOCOL + b"\x8d" + struct.pack("<Q", 1 << 60), "string"),
    "a number in a pickle": (lambda: PROTOCOL + b"\x8b\xff\xff\xff\x7f", "number"),
    "a string in JSON": (lambda: b'["' + b"x" * (20 * MIB), "string"),
    "different strings": (many_strings, "strings"),
    "different names": (many_names, "names"),
    "values on the stack": (lambda: PROTOCOL + b"N" * (8 << 20), "values"),
    "values in a list": (lambda: PROTOCOL + b"]" + (b"(" + b"N" * 1000 + b"e") * 5000, "values"),
    "blocks": (shared_blocks, "blocks"),
    "repeated events": (repeated_events, "same events"),
    "devices": (lambda: pickle.dumps(snapshot([], [segment(0, 2, device=64)])), "device"),
    "processes": (
        lambda: json.dumps([{"name": "[memory]", "pid": pid, "args": {"Bytes": 1}} for pid in range(5000)]).encode(),
        "processes",
    ),
    "decompression ratio": (
        lambda: squeezed(PROTOCOL + b"N0" * (8 * MIB)) + squeezed(b"N0" * (8 * MIB)) * 400,
        "times its size",
    ),
    "layers of compression": (lambda: squeezed(pickle.dumps(training_snapshot()), 4), "compressed over"),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused(tmp_path, case):
    make, words = PAST_A_LIMIT[case]
    (tmp_path / "input").write_bytes(make())
    message = refusal(tmp_path / "input", preexec_fn=capped())
    (tmp_path / "input").unlink()
    assert "past our limit" in message and words in message


@pytest.mark.parametrize("opcodes", [b"Nr\xff\xff\xff\xff.", b"j\xff\xff\xff\x7f.", b"]\x94h\x00a.", b"e.", b"}Na."])
def test_a_pickle_that_lies_about_itself_is_refused(tmp_path, opcodes):
    (tmp_path / "input").write_bytes(PROTOCOL + opcodes)
    assert "damaged" in refusal(tmp_path / "input", preexec_fn=capped())


def test_long_names_and_deep_stacks_are_cut_and_not_refused(tmp_path):
    deep = [{"filename": "x" * 100_000 + ".py", "name": "again", "line": 1}] * 10_000
    (tmp_path / "input").write_bytes(pickle.dumps(snapshot([entry("alloc", 0, 3, frames=deep)])))
    assert "3.0 MiB" in run("memreport", tmp_path / "input", preexec_fn=capped()).stdout


def test_a_history_too_long_for_memory_is_streamed(tmp_path):
    """Two million events would take pickle.load over a gigabyte."""
    keys = b"".join(
        b"\x8c" + bytes([len(word)]) + word + b"\x940"
        for word in (b"action", b"alloc", b"free_completed", b"addr", b"size")
    )
    pair = b"".join(b"}\x94(h\x00h" + action + b"h\x03M\x00\x02h\x04M\x00\x04u" for action in (b"\x01", b"\x02"))
    with (tmp_path / "input").open("wb") as file:
        file.write(PROTOCOL + keys + b"}\x8c\x0ddevice_traces]]")
        file.writelines([b"(" + pair * 500 + b"e"] * 2000)
        file.write(b"as.")
    done = run("memreport", tmp_path / "input", "--format", "json", preexec_fn=capped(320 * MIB))
    found = json.loads(done.stdout)
    assert (found["devices"][0]["peak_allocated"], found["processes"][0]["events"]) == (1024, 2_000_000)
