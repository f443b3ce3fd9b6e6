"""Runs real Ansible with the provider's Python, laid out as the provider does it."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import ansible.release

SOURCE = Path(__file__).parents[1]

INTERLOCK_TASK = "no such task"

EMPTY_LEDGER = {
    "salt": "salt",
    "hosts": {},
    "variants": [],
    "spared": {},
    "names_things": False,
    "served_files": {"hosts": {}, "lists": []},
}

# The path of a socket has to be short.
_SOCKETS = tempfile.TemporaryDirectory(dir="/tmp")


def default_settings(folder):
    return {
        "run": check_kind(),
        "events": str(folder / "events"),
        "folders": [str(folder)],
        "sockets": tempfile.mkdtemp(dir=_SOCKETS.name),
        "restore_environment": {},
        "show_content": False,
        "ssh": {
            "hosts": {},
            "other_hosts": [],
            "password": [],
            "password_environment": {},
            "first": [],
            "last": [],
            "jump_config": None,
            "sockets": "/sockets",
        },
        "interlock_task": INTERLOCK_TASK,
        "tested_releases": [ansible.release.__version__.rpartition(".")[0]],
        "start_at_task": None,
        "inline_playbook": None,
        "scope": {"only": None, "excluded": []},
        "vars_directories": [],
        "worker": None,
        "compiled_code": None,
        "answers": {},
    }


def check_kind(lock=None, **changes):
    """The `run` setting of a check. `changes` are fields of its `tasks`, `listing` or `fast`."""
    parts = _shared_parts() | {"fast": {"runners": False, "recording": None}}
    own = {"lock": lock, "only_trusted_hosts": False, "patches": changes.pop("patches", None)}
    return {"kind": "check"} | own | _changed(parts, changes)


def apply_kind(**changes):
    """The same for an apply, which by default leaves no host out and waits for none."""
    left_out = {"take_part": False, "down": [], "held": [], "values": {}, "has_run_once": False}
    reach = {"known_hosts": [], "known_seconds": 0, "new_seconds": 0}
    parts = _shared_parts() | {"left_out": left_out, "reach": reach}
    own = {"lock": changes.pop("lock", None), "task_repairs": changes.pop("task_repairs", {})}
    own["runners"] = changes.pop("runners", True)
    own["written"] = changes.pop("written", {"common": [], "hosts": {}})
    return {"kind": "apply"} | own | _changed(parts, changes)


def _shared_parts():
    all_hosts = {"only": None, "excluded": []}
    return {
        "tasks": {
            "applied": all_hosts,
            "ignore_rules": [],
            "holds": {"hosts": {}, "harmless_modules": []},
            "probes": [],
            "debts": None,
            "ledger": None,
        },
        "listing": {"watch": None, "track": [], "become_hosts": [], "orphans": None, "notes": None},
    }


def _changed(parts, changes):
    for name, value in changes.items():
        next(part for part in parts.values() if name in part)[name] = value
    return parts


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

    def during(self, task_name):
        """The part of a run on one host in which that task was under way."""
        task = next(task["id"] for task in self.all("task") if task["name"] == task_name)
        start, end = (
            next(
                i for i, event in enumerate(self.events) if event.get(name, {}).get("task") == task
            )
            for name in ("start", "result")
        )
        return Run(self.exit_code, self.output, self.events[start : end + 1])


NODE = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}


def check(root, tasks, environment=None, run=None, **changes):
    """Runs `tasks` in check mode on `node`, which is this machine. `root` is an empty folder."""
    inventory = {"all": {"hosts": {"node": NODE}}}
    lay_out(root, [play("all", tasks)], inventory, run=run or check_kind(**changes))
    return finish(root, start(root, ["--check", "--diff"], environment))


def play(hosts, tasks):
    return {"hosts": hosts, "gather_facts": False, "tasks": tasks}


def lay_out(root, plays, inventory, **changed_settings):
    folder = root / "run"
    for part in ("plugins", "terraform_ansible"):
        shutil.copytree(SOURCE / part, folder / part)
    (folder / "events").touch()
    (folder / "settings.json").write_text(json.dumps(default_settings(folder) | changed_settings))

    project = root / "project"
    project.mkdir(exist_ok=True)
    (project / "hosts.json").write_text(json.dumps(inventory))
    (project / "site.yml").write_text(json.dumps(plays))
    (project / "ansible.cfg").touch()


def start(root, arguments=(), environment=None):
    """Starts the playbook that `lay_out` has written."""
    folder = root / "run"
    program = Path(sys.executable).with_name("ansible-playbook")
    own_arguments = [f"--start-at-task={INTERLOCK_TASK}", "--inventory=hosts.json", "site.yml"]
    return subprocess.Popen(
        [program, *arguments, *own_arguments],
        cwd=root / "project",
        env={
            "PATH": os.environ["PATH"],
            "HOME": str(root),
            "LC_ALL": "C.UTF-8",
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
    )


def finish(root, process):
    try:
        output, _ = process.communicate(timeout=120)
    finally:
        process.kill()
    return Run(process.returncode, output, read_events(root / "run/events"))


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
