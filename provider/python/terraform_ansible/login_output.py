"""Tells a command's own output from what the login prints before it, as a `.bashrc` can."""

from __future__ import annotations

import re

# The provider looks for this line in a replay.
MARKER = "terraform-output-follows"

# A terminal ends the line with a carriage return too.
_MARKER_LINE = re.compile(rf"{MARKER}\r*\n")


def marked(command: str) -> str:
    """Returns a shell command that prints the marker and then runs `command`."""
    return f"echo {MARKER}; {command}"


def split(output: str) -> tuple[str, str]:
    """Returns what the login printed, and what the marked command did."""
    *of_login, of_command = _MARKER_LINE.split(output, maxsplit=1)
    return "".join(of_login), of_command
