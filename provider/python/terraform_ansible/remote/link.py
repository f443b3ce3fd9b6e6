"""Sends events, output and messages back to the provider.

They go through standard output, which `ansible-runner` cuts into lines and takes for text. So each
*frame* is one line of ASCII: the prefix, and in base 64 some compressed lines, each led by its
kind.
"""

from __future__ import annotations

import base64
import json
import os
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable

EVENT, STDOUT, STDERR, MESSAGE = b"e", b"o", b"r", b"m"

_PREFIX = b"terraform-ansible:"
_FRAME_BYTES = 256 << 10
_POLL_SECONDS = 0.02

# The provider gives up on a link that is silent for much longer than this.
_HEARTBEAT_SECONDS = 2

# A write that takes this long has no reader.
_STALL_SECONDS = 45


class Link:
    """A thread does the writing, so that a stalled link does not stop the clock of a run."""

    def __init__(self, is_wanted: Callable[[], bool]) -> None:
        self._is_wanted = is_wanted
        self._lines: deque[bytes] = deque()
        self._is_closing = False
        self._writing_since: float | None = None
        self._writer = threading.Thread(target=self._write_frames, daemon=True)
        self._writer.start()

    def send(self, kind: bytes, line: bytes) -> None:
        self._lines.append(kind + line.rstrip(b"\n") + b"\n")

    def tell(self, message: object) -> None:
        self.send(MESSAGE, json.dumps(message).encode())

    def is_given_up(self) -> bool:
        """Returns whether the provider has cancelled the job, or can no longer be reached."""
        return self._is_broken() or not self._is_wanted()

    def close(self) -> None:
        self._is_closing = True
        while not self._is_broken():
            self._writer.join(_POLL_SECONDS)

    def _is_broken(self) -> bool:
        since = self._writing_since
        has_stalled = since is not None and time.monotonic() - since > _STALL_SECONDS
        return has_stalled or not self._writer.is_alive()

    def _write_frames(self) -> None:
        last_frame = time.monotonic()
        while not self._is_closing or self._lines:
            if not self._lines and time.monotonic() - last_frame < _HEARTBEAT_SECONDS:
                time.sleep(_POLL_SECONDS)
                continue
            content = bytearray()
            while self._lines and len(content) < _FRAME_BYTES:
                content += self._lines.popleft()
            frame = _PREFIX + base64.b64encode(zlib.compress(content, 1)) + b"\n"
            try:
                while frame:
                    self._writing_since = time.monotonic()
                    frame = frame[os.write(1, frame) :]
            except OSError:
                return
            self._writing_since = None
            last_frame = time.monotonic()
