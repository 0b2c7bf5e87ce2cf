"""The agent's thread-local variables may come out of a small reserve that the program's own libraries need too."""

import struct
import sys
from pathlib import Path

PT_TLS = 7
MOST_BYTES = 256

library = Path(sys.argv[1]).read_bytes()
first, size, count = struct.unpack_from("=32xQ14xHH", library)
segments = [struct.unpack_from("=I36xQ", library, first + index * size) for index in range(count)]
(taken,) = [length for kind, length in segments if kind == PT_TLS]
assert taken <= MOST_BYTES, f"{taken} bytes a thread: keep a pointer there, and the rest elsewhere"
