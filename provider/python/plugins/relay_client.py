"""Runs a command on a host through `control/relay.py`, with the input and output of this process.

Usage: relay_client.py SOCKET COMMAND
"""

import json
import socket
import sys


def main(address: str, command: str) -> int:
    request = f"{json.dumps(command)}\n".encode() + sys.stdin.buffer.read()
    try:
        with socket.socket(socket.AF_UNIX) as relay:
            relay.connect(address)
            relay.sendall(request)
            relay.shutdown(socket.SHUT_WR)
            code, output, errors = json.load(relay.makefile("rb"))
    except (OSError, ValueError) as error:
        # `ssh` has this status too when the connection is what failed.
        code, output, errors = 255, "", f"The connection to the host has ended: {error}\n"
    sys.stdout.buffer.write(output.encode())
    sys.stderr.buffer.write(errors.encode())
    return int(code)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
