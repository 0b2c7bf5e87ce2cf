"""A block that record_stream holds is shown as held, however long ago it was freed."""

from support import MIB


def test_a_block_is_still_held_after_a_keyframe(record):
    recording = record("explain/held.py", no_gpu=True)
    assert b"MCch\x02" in recording.trace.read_bytes()
    held = sum(pool["held"] for pool in recording.table("segments", "pools", "--at", "end"))
    assert held == recording.truth["held"] == 96 * MIB
