"""Runs recorded sessions again, and passes on what they print. The provider compares that."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor

from terraform_ansible.remote.job import Replay
from terraform_ansible.remote.link import Link
from terraform_ansible.remote.processes import Child, Command, run_to_end

# `ssh` exits with this when the connection is what failed.
_SSH_ERROR = 255


def run(replay: Replay, environment: dict[str, str], link: Link) -> None:
    def run_sessions(host: int) -> None:
        deadline = time.monotonic() + replay["seconds"]
        for session in replay["hosts"][host]:
            started = time.monotonic()
            command = Command(session["line"], session["folder"], environment)
            data = "".join(replay["texts"][index] for index in session["input"]).encode()
            try:
                child = run_to_end(command, deadline, link, data, session["prompt"])
            except TimeoutError:
                link.tell({"session_timed_out": {"host": host}})
                break
            except OSError:
                # The provider checks a host that gave no answer with Ansible, which reports why.
                break
            seconds = time.monotonic() - started
            link.tell({"session": {"host": host, "seconds": seconds, "output": output_of(child)}})
            if child.status() == _SSH_ERROR:
                break

    with ThreadPoolExecutor(replay["width"]) as pool:
        list(pool.map(run_sessions, range(len(replay["hosts"]))))


def output_of(child: Child) -> dict[str, object]:
    stdout, stderr = (each.decode(errors="replace") for each in (child.stdout, child.stderr))
    return {"code": child.status(), "stdout": stdout, "stderr": stderr}
