"""A second reader, written from docs/trace-format.md, which shows that the page is enough."""

import collections
import io
import struct
import subprocess
import zlib

WRAP = 1 << 64
ALLOCATE, FREE = 1, 2
Event = collections.namedtuple("Event", "kind device flags thread stack subject address size values time")


class Bytes(io.BytesIO):
    def number(self):
        value = shift = 0
        while byte := self.read(1):
            value |= (byte[0] & 0x7F) << shift
            shift += 7
            if byte[0] < 0x80:
                break
        return value

    def signed(self):
        value = self.number()
        return (value >> 1) ^ -(value & 1)

    def text(self):
        return self.read(self.getvalue().index(0, self.tell()) - self.tell() + 1)[:-1].decode()

    def more(self):
        return self.tell() < len(self.getvalue())


def chunks(path, wanted_kind):
    file = Bytes(path.read_bytes())
    while file.more():
        magic, size = struct.unpack("<II", file.read(8))
        frame = file.read(size)
        assert magic == 0x184D2A5C
        if frame.startswith(b"MCch"):
            assert zlib.crc32(frame[4:-4]) == int.from_bytes(frame[-4:], "little")
            descriptor = Bytes(frame[4:])
            kind, process, _, stored_size = (descriptor.number() for _ in range(4))
            stored = file.read(stored_size)
            if kind == wanted_kind:
                yield (
                    process,
                    Bytes(subprocess.run(["zstd", "-d"], input=stored, capture_output=True, check=True).stdout),
                )


def table_events(payload):
    kinds = payload.read(payload.number())
    columns = collections.defaultdict(lambda: collections.defaultdict(Bytes))
    while size := payload.number():
        kind, field = payload.number(), payload.number()
        columns[kind][field] = Bytes(payload.read(size))

    latest = collections.defaultdict(lambda: Event(*[0] * 8, (0, 0, 0), 0))
    allocations, new_address, totals, time = [], collections.Counter(), {}, 0
    for kind in kinds:
        column, last = columns[kind], latest[kind]
        device, flags, thread = (column[field].number() ^ last[1 + field] for field in range(3))
        stack, subject = column[3].number(), (last.subject + column[4].signed()) % (1 << 32)
        code, size, address = column[5].number(), column[7].number(), 0
        if code == 1:
            address = new_address[device] = (new_address[device] + column[6].signed()) % WRAP
        elif code:
            address = allocations[1 - code].address
            size ^= allocations[1 - code].size if kind == FREE else 0
        expected = list(last.values) if kind > FREE else [0, 0, size if kind == ALLOCATE else 0]
        has_totals = kind in (ALLOCATE, FREE) and flags & 1
        if has_totals:
            allocated, reserved = totals.get(device, (0, 0))
            expected[:2] = allocated + (size if kind == ALLOCATE else -size), reserved
        values = tuple((value + column[8 + index].signed()) % WRAP for index, value in enumerate(expected))
        time += column[11].signed()
        latest[kind] = Event(kind, device, flags, thread, stack, subject, address, size, values, time)
        if has_totals:
            totals[device] = values[:2]
        if kind == ALLOCATE:
            allocations.append(latest[kind])
        yield latest[kind]


def events(path, wanted_process=0):
    for process, payload in chunks(path, 1):
        while process == wanted_process and payload.more():
            yield from table_events(payload)


def facts(path, wanted_process=0):
    found = {}
    for process, payload in chunks(path, 3):
        while process == wanted_process and payload.more():
            kind, section = payload.number(), Bytes(payload.read(payload.number()))
            while kind == 4 and section.more():
                key = section.text()
                found[key] = section.text()
    return found
