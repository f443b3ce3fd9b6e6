"""The messages between the controller and a resident runner: a length on a line, then the bytes."""

from __future__ import annotations

from typing import BinaryIO

# The runner prints this line once it has started. A login script can print others before it.
READY = b"\nrunner ready\n"


def write(stream: BinaryIO, *messages: bytes) -> None:
    stream.write(b"".join(b"%d\n%s" % (len(message), message) for message in messages))
    stream.flush()


def read(stream: BinaryIO) -> bytes:
    length = stream.readline(20)
    if not length.strip().isdigit():
        raise EOFError
    message = stream.read(int(length))
    if len(message) < int(length):
        raise EOFError
    return message
