"""Takes a job, gives it a slot, and carries it out."""

from __future__ import annotations

import json
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from terraform_ansible.remote import galaxy, replay, slot, stopping
from terraform_ansible.remote.inputs import Inputs
from terraform_ansible.remote.job import Heading, Job
from terraform_ansible.remote.link import Link
from terraform_ansible.remote.processes import Command, run_to_end
from terraform_ansible.remote.supervisor import Supervisor

_ASK_SECONDS = 60

# If a shell has left these variables set, a run would skip tasks and still pass.
_NOT_INHERITED = ("ANSIBLE_RUN_TAGS", "ANSIBLE_SKIP_TAGS")


def serve(
    source: BinaryIO,
    inherited: dict[str, str],
    is_wanted: Callable[[], bool],
    delivery: str | None = None,
) -> None:
    """Carries out one job. `delivery` is a folder with copies of the provider's files in `root`."""
    heading: Heading = json.loads(source.readline())
    text = source.readline().decode()
    link = Link(lambda: is_wanted() and not stopping.is_requested(heading))
    folder = None
    try:
        folder = slot.claim(heading)
        # A job that stops this one finds it by this file.
        Path(folder, heading["id"]).touch()
        job: Job = json.loads(text.replace(heading["placeholder"], folder))
        if delivery:
            shutil.move(f"{delivery}/root", job["root"])
            shutil.rmtree(delivery)
        if target := job["work"].get("stop"):
            last_message: object = {"stopped": stopping.stop(target, heading["parents"], folder)}
        else:
            last_message = _carry_out(job, folder, _environment(inherited, job), link)
    except galaxy.InstallError as error:
        last_message = {"cannot_install": str(error)}
    except OSError as error:
        last_message = {"failed": str(error)}
    finally:
        # The slot is cleared first: at the last message the provider may start a job that wants it.
        if folder:
            slot.clear(folder)
        stopping.remove_request(heading["parents"], heading["id"])
    link.tell(last_message)
    link.close()


def _carry_out(job: Job, folder: str, environment: dict[str, str], link: Link) -> object:
    """Does the job's work, and returns the last message for the provider."""
    for files, mode in ((job["files"], 0o600), (job["programs"], 0o700)):
        for path, content in files.items():
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).touch(mode)
            Path(path).write_bytes(content.encode())

    inputs = Inputs(job, folder, environment)
    wanted = ("ANSIBLE_", "PYTHONHASHSEED")
    machine = {
        "slot": folder,
        "id": stopping.machine_id(),
        "root_of_copies": job["root"],
        "home": os.path.expanduser("~"),
        "variables": {name: environment[name] for name in environment if name.startswith(wanted)},
        "config_text": inputs.config_text(),
    }
    link.tell({"started": machine})

    work = job["work"]
    if "replay" not in work and not shutil.which("ansible-playbook", path=environment.get("PATH")):
        return {"failed": "`ansible-playbook` is not on `PATH` there."}
    command = Command([], job["folder"], {**environment, **job["overrides"]})
    if "run" in work:
        run = work["run"]
        if requirements := run["requirements"]:
            galaxy.install(requirements, command, link)
        inputs.add_search_paths(run["search_paths"])
        command.line = ["ansible-playbook", *run["arguments"]]
        return Supervisor(run, command, inputs, link).run_to_end()
    if "replay" in work:
        if not all(map(inputs.is_unchanged, work["replay"]["states"])):
            return "machine_changed"
        replay.run(work["replay"], command.environment, link)
        return "replayed"
    command.line = work["ask"]
    child = run_to_end(command, time.monotonic() + _ASK_SECONDS, link)
    return {"answer": replay.output_of(child)}


def _environment(inherited: dict[str, str], job: Job) -> dict[str, str]:
    environment = {name: value for name, value in inherited.items() if name not in _NOT_INHERITED}
    environment.update(job["variables"])
    # Ansible refuses to start under any other encoding.
    locales = filter(None, map(environment.get, ("LC_ALL", "LC_CTYPE", "LANG")))
    if not next(locales, "").lower().replace("-", "").endswith("utf8"):
        environment["LC_ALL"] = "C.UTF-8"
    return environment
