"""Input past a parser's limit is refused in one line, under a cap on memory and on processor time."""

import json
import pickle
import resource
import struct
import subprocess
import zlib

import pytest

from dump_support import refusal
from handmade_dumps import MIB, entry, segment, snapshot, training_snapshot
from support import run

PROTOCOL = b"\x80\x04"
EVENTS, DEFINITIONS = 1, 3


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


def number(value):
    digits = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([digit | 0x80 for digit in digits[:-1]] + digits[-1:])


def skippable(content):
    return struct.pack("<II", 0x184D2A5C, len(content)) + content


def chunk(kind, stored, size, count=0, process=0):
    """As docs/trace-format.md gives it, with cuda:0 in use."""
    body = b"".join(map(number, (kind, process, 0, len(stored), size, 0, count, 0, 0, 1, 1, 1, 1, 1, 1)))
    return skippable(b"MCch" + body + struct.pack("<I", zlib.crc32(body))) + stored


def trace_of(folder, *chunks):
    (folder / "input").write_bytes(skippable(b"MEMCAPTR\1\0\0\0") + b"".join(chunks))
    return folder / "input"


@pytest.mark.parametrize(
    ("frames", "count"), [(64, 1), (6, 1), (0, 1 << 40)], ids=["size of a chunk", "ratio", "events in a chunk"]
)
def test_a_chunk_past_a_limit_is_damage_and_is_not_decompressed(tmp_path, frames, count):
    zeros = squeezed(bytes(32 * MIB)) * frames or squeezed(b"\0")
    path = trace_of(tmp_path, chunk(EVENTS, zeros, 32 * MIB * frames or 1, count))
    done = run("memreport", path, check=False, preexec_fn=capped(160 * MIB))
    assert done.returncode in (0, 2) and "out of memory" not in done.stderr
    assert "damaged" in done.stdout + done.stderr


def test_far_ids_in_many_processes_claim_no_memory(tmp_path):
    far = number((4 << 20) - 2)
    sections = b"".join(
        number(kind) + number(len(body)) + body for kind, body in [(1, far + b"a\0"), (2, far + bytes(4))]
    )
    stored = squeezed(sections)
    path = trace_of(tmp_path, *(chunk(DEFINITIONS, stored, len(sections), process=index) for index in range(2000)))
    assert "out of memory" not in refusal(path, preexec_fn=capped())


def test_too_many_live_blocks_are_refused(tmp_path):
    keys = b"".join(b"\x8c" + bytes([len(word)]) + word + b"\x940" for word in (b"state", b"active_allocated", b"size"))
    blocks = (b"(" + b"}(h\x00h\x01h\x02K\x01u" * 1000 + b"e") * 4200
    whole = b"]}(\x8c\x07addressK\x01\x8c\x0atotal_sizeK\x01\x8c\x06blocks]" + blocks + b"ua."
    (tmp_path / "input").write_bytes(PROTOCOL + keys + whole)
    message = refusal(tmp_path / "input", preexec_fn=capped())
    assert "past our limit" in message and "blocks" in message


@pytest.mark.parametrize(
    "text",
    ["a: " + "[" * 100_000, "a: " + "x" * (20 * MIB), "a: [" + "1," * (2 << 20) + "]"],
    ids=["nesting", "size", "values"],
)
def test_a_configuration_past_a_limit_is_refused(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    done = run("memcap", "-c", tmp_path / "config.yaml", "true", check=False, cwd=tmp_path, preexec_fn=capped())
    assert done.returncode == 125 and "config.yaml" in done.stderr and len(done.stderr.splitlines()) == 1
