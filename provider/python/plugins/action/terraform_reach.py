"""Waits for a host, and reports the command line that runs a shell command on it."""

from __future__ import annotations

import re
import time
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from terraform_ansible import prologue, worker
from terraform_ansible.channel import SETTINGS, emit

# Valid in `sh`, `cmd` and PowerShell, and needs no Python on the host.
_PROBE = "echo terraform"

# A new machine can start sshd before it has its accounts. Longer would invite a ban.
_LOGIN_SECONDS = 15


class ActionModule(ActionBase):
    def run(self, tmp: Any = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        connection, host = self._connection, worker.work()["host"]
        if getattr(connection, "force_persistence", False):
            emit("reached", host=host, posix=False, route=None)
            return {}

        wait = SETTINGS["reach"]
        seconds = wait["known_seconds" if host in wait["known_hosts"] else "new_seconds"]
        deadline = prologue.STARTED + seconds
        while True:
            try:
                with worker.spawned() as commands:
                    _, output, _ = connection.exec_command(_PROBE, sudoable=False)
                break
            except AnsibleConnectionFailure as error:
                pause = 1
                if re.search("Permission denied|authentication fail", str(error)):
                    deadline, pause = min(deadline, time.monotonic() + _LOGIN_SECONDS), 4
                hopeless = "Host key verification failed" in str(error)
                if hopeless or time.monotonic() + pause >= deadline:
                    return {"msg": "The host did not answer."}
                emit("waiting", host=host)
                time.sleep(pause)

        posix = not getattr(connection._shell, "_IS_WINDOWS", False) and b"terraform" in output
        route = next((line[:-1] for line in reversed(commands) if line[-1] == _PROBE), None)
        if route and route[0] == "sshpass":
            # Its password came through a pipe that is gone, but the master is still open.
            route = route[4 if route[2] == "-P" else 2 :]
        emit("reached", host=host, posix=posix, route=route)
        return {}
