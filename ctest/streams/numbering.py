"""Messages that can be checked. It imports little, so that a sender starts quickly."""

import struct

ADDRESS = "ipc://link"
TAG = struct.Struct("QQ")
SIZES = (16, 40, 200, 3000, 16, 70_000, 100, 16)


def numbered(number: int, life: int = 0) -> list[bytes]:
    """A message whose parts, sizes and bytes all follow from its number and its sender's life."""
    first = TAG.pack(life, number).ljust(SIZES[number % len(SIZES)], bytes([number % 251]))
    return [first, b"", b"tail"] if number % 5 == 0 else [first]
