"""Sets up the process once the inventory is parsed, before any playbook or variable file is."""

from __future__ import annotations

import multiprocessing
import os
from pathlib import Path

from ansible.plugins.loader import action_loader, module_loader
from ansible.release import __version__

from terraform_ansible import output, sources, ssh, vault, worker
from terraform_ansible.channel import SETTINGS, VERSION, emit
from terraform_ansible.fast import hazards, recorder


def start() -> None:
    emit("hello", version=VERSION, ansible=__version__)
    if [int(part) for part in __version__.split(".")[:2]] < [2, 17]:
        os._exit(os.EX_UNAVAILABLE)

    # A task that itself runs Ansible must not report into this run.
    for name, value in SETTINGS["restore_environment"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value

    # From 2.22 the workers talk through a socket, whose folder in `TMPDIR` would outlive a kill.
    vars(multiprocessing.current_process())["_config"]["tempdir"] = SETTINGS["sockets"]

    plugins = Path(__file__).parent.parent / "plugins"
    action_loader.add_directory(str(plugins / "action"))
    module_loader.add_directory(str(plugins / "modules"))

    for part in (ssh, worker, vault, output, sources):
        part.install()
    if SETTINGS["record"]:
        hazards.install()
        recorder.install()
