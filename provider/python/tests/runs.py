"""Runs real Ansible with the provider's Python, laid out as the provider does it."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import ansible

SOURCE = Path(__file__).parents[1]


def default_settings(folder):
    return {
        "events": str(folder / "events"),
        "folders": [str(folder)],
        "sockets": "/tmp",
        "restore_environment": {},
        "show_content": False,
        "ssh": {
            "hosts": {},
            "other_hosts": [],
            "password": [],
            "password_environment": {},
            "first": [],
            "last": [],
            "sockets": "/sockets",
        },
        "gate": None,
        "reach": None,
        "watch": None,
        "become_hosts": [],
        "prologue_only": False,
        "record": False,
    }


def read_events(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


@dataclass
class Run:
    exit_code: int
    output: str
    events: list

    def names(self):
        return [name for event in self.events for name in event]

    def all(self, name):
        return [event[name] for event in self.events if name in event]


def check(root, tasks, environment=None, **changed_settings):
    """Runs `tasks` in check mode on `node`, which is this machine. `root` is an empty folder."""
    folder = root / "run"
    for part in ("plugins", "terraform_ansible"):
        shutil.copytree(SOURCE / part, folder / part)
    (folder / "events").touch()
    (folder / "settings.json").write_text(json.dumps(default_settings(folder) | changed_settings))

    project = root / "project"
    project.mkdir(exist_ok=True)
    node = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    (project / "hosts.json").write_text(json.dumps({"all": {"hosts": {"node": node}}}))
    play = {"hosts": "all", "gather_facts": False, "tasks": tasks}
    (project / "site.yml").write_text(json.dumps([play]))
    (project / "ansible.cfg").touch()

    program = Path(sys.executable).with_name("ansible-playbook")
    process = subprocess.run(
        [program, "--check", "--diff", "--inventory=hosts.json", "site.yml"],
        cwd=project,
        env={
            "PATH": os.environ["PATH"],
            "HOME": str(root),
            "LC_ALL": "C.UTF-8",
            "ANSIBLE_CALLBACK_PLUGINS": str(folder / "plugins/callback"),
            "ANSIBLE_VARS_PLUGINS": str(folder / "plugins/vars"),
            "ANSIBLE_LOCAL_TEMP": str(folder / "tmp"),
            "ANSIBLE_REMOTE_TMP": str(root / "remote"),
            "ANSIBLE_PIPELINING": "1",
            **(environment or {}),
        },
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )
    return Run(process.returncode, process.stdout, read_events(folder / "events"))


def ansible_with_renamed(root, names):
    """The environment for a copy of Ansible that works, but has other words for `names`."""
    copy = root / "renamed" / "ansible"
    shutil.copytree(Path(ansible.__file__).parent, copy, copy_function=os.symlink)
    pattern = re.compile(rf"\b({'|'.join(names)})\b")
    for file in copy.rglob("*.py"):
        source = file.read_text(encoding="utf-8")
        if any(name in source for name in names) and pattern.search(source):
            # The link goes first, or the write would change the real Ansible.
            file.unlink()
            file.write_text(pattern.sub(r"\1_renamed", source), encoding="utf-8")
    return {"PYTHONPATH": str(copy.parent)}
