"""Locks, on a folder that stands in for a host's `/tmp`."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
import runs

from terraform_ansible.control import lock_script

# This is the script of release 0.1.0, whose claims every later release has to honour.
RELEASED_SCRIPT = Path(__file__).with_name("released_lock.sh").read_text()

STEM = "/tmp/.terraform-ansible-lock"


class Machine:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def adapted(self, script):
        assert STEM in script
        return script.replace(STEM, f"{self.folder}/lock")

    def answer(self, script):
        process = subprocess.run(["sh"], input=self.adapted(script), capture_output=True, text=True)
        assert process.stderr == ""
        return process.stdout.strip().removeprefix("lock: ")

    def ask(self, verb, token, lease_seconds=45):
        return self.answer(lock_script.script(verb, token, "node", f"{token}'s", lease_seconds))

    def ask_as_released(self, verb):
        return self.answer(f"verb={verb} token=old holder=old\n{RELEASED_SCRIPT}")

    def claims(self):
        return sorted(self.folder.iterdir())

    def reboot(self):
        for claim in self.claims():
            claim.unlink(missing_ok=True)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "machine")


def test_this_release_and_the_first_honour_each_others_claims(machine):
    assert machine.ask_as_released("claim") == "done"
    assert machine.ask("claim", "new") == "held old"
    machine.ask_as_released("release")
    assert machine.ask("claim", "new") == "done"
    assert machine.ask_as_released("claim") == "held new's"
    assert machine.ask("renew", "new", lease_seconds=110) == "done"
    assert machine.ask_as_released("claim") == "held new's"
    assert machine.ask("release", "new") == "done"
    assert machine.claims() == []


def test_a_claim_that_is_gone_comes_back_unless_another_has_taken_its_place(machine):
    machine.ask("claim", "a")
    machine.reboot()
    assert machine.ask("renew", "a", lease_seconds=-1) == "done"
    assert machine.ask("claim", "b") == "done"
    assert machine.ask("renew", "a") == "held b's"
    assert machine.ask("release", "a") == "held b's"
    assert machine.ask("renew", "b") == "done"
    assert len(machine.claims()) == 1


@pytest.mark.parametrize(
    ("root", "first_process", "answer"),
    [("/", "shared", "done"), ("/inst/ops", "shared", "private_tmp"), ("/x", "hidden", "done")],
)
def test_a_login_with_a_tmp_of_its_own_is_noticed(machine, tmp_path, root, first_process, answer):
    shared = "20 1 8:1 / / rw - ext4\n21 20 0:30 / /tmp rw - tmpfs\n"
    (tmp_path / "shared").write_text(shared)
    (tmp_path / "own").write_text(f"{shared}99 21 0:30 {root} /tmp rw - tmpfs\n")
    script = lock_script.script("claim", "a", "node", "a", 45)
    script = script.replace("/proc/1/mountinfo", str(tmp_path / first_process))
    assert machine.answer(script.replace("/proc/self/mountinfo", str(tmp_path / "own"))) == answer
    assert len(machine.claims()) == 1


def start(root, machine, plays, hosts, arguments=(), **lock):
    """Starts a run that renews its locks many times a second."""
    root.mkdir(exist_ok=True)
    defaults = {
        "patience_milliseconds": 0,
        "resumes": False,
        "keeps_on_success": False,
        "keeps_on_failure": False,
        "only_hosts": None,
    }
    runs.lay_out(
        root,
        plays,
        {"all": {"vars": runs.NODE, "hosts": hosts}},
        run=runs.check_kind(lock={"token": "ours", "holder": "us"} | defaults | lock),
    )
    control = root / "run/terraform_ansible/control"
    script = control / "lock_script.py"
    script.write_text(machine.adapted(script.read_text()))
    keeper = control / "lock_keeper.py"
    keeper.write_text(keeper.read_text().replace("_RENEWAL_SECONDS = 10", "_RENEWAL_SECONDS = 0.5"))
    program = root / "run/plugins/lock_keeper.py"
    note_id = f"import os; print(os.getpid(), file=open('{root}/keeper.pid', 'w'))\n"
    program.write_text(note_id + program.read_text())
    return runs.start(root, arguments)


def steps(run):
    return [event["step"] for event in run.all("lock")]


def wait_for(file):
    deadline = time.monotonic() + 60
    while not file.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_twelve_names_of_one_machine_stay_locked_until_the_last_run_fails(tmp_path, machine):
    hosts = {f"name{number}": {} for number in range(12)}
    plays = [runs.play("all", [{"debug": {}, "run_once": True}])]
    first = tmp_path / "first"
    process = start(first, machine, plays, hosts, ["--skip-tags=always"], keeps_on_success=True)
    run = runs.finish(first, process)

    assert steps(run) == ["claiming", "claimed", "kept"], run.output
    assert sorted(run.all("lock")[1]["locked"]) == sorted(hosts)
    assert len(machine.claims()) == 12
    assert machine.ask_as_released("claim") == "held us"

    plays = [runs.play("all", [{"fail": {}, "run_once": True}])]
    last = tmp_path / "last"
    process = start(last, machine, plays, hosts, resumes=True, keeps_on_success=True)
    assert steps(runs.finish(last, process)) == ["claiming", "released"]
    assert machine.claims() == []


def test_a_host_that_the_apply_left_out_gets_no_lock_from_its_check(tmp_path, machine):
    plays = [runs.play("all", [{"debug": {}}])]
    lock = {"resumes": True, "keeps_on_success": True, "only_hosts": ["applied"]}
    process = start(tmp_path, machine, plays, {"applied": {}, "held": {}}, **lock)
    assert steps(runs.finish(tmp_path, process)) == ["claiming", "kept"]
    assert len(machine.claims()) == 1


@pytest.mark.parametrize("ending", ["lost", "terminated", "keeper killed"])
def test_a_run_that_ends_early_starts_no_more_tasks(tmp_path, machine, ending):
    stay = f"cd {tmp_path}; touch inside; while [ -e inside ]; do sleep 0.1; done"
    tasks = [{"raw": stay}, {"raw": f"touch {tmp_path}/later"}]
    process = start(tmp_path, machine, [runs.play("all", tasks)], {"node": {}})
    wait_for(tmp_path / "inside")
    try:
        if ending == "lost":
            (machine.folder / "lock.other").write_text(f"{int(time.time()) + 100} them\n")
            while process.poll() is None:
                for claim in machine.folder.glob("lock.ours.*"):
                    claim.unlink(missing_ok=True)
                assert (machine.folder / "lock.other").stat().st_mtime > time.time() - 30
                time.sleep(0.05)
        elif ending == "terminated":
            process.terminate()
            process.wait()
        else:
            os.kill(int((tmp_path / "keeper.pid").read_text()), signal.SIGKILL)
    finally:
        (tmp_path / "inside").unlink()
    run = runs.finish(tmp_path, process)

    assert run.exit_code != 0
    assert not (tmp_path / "later").exists()
    if ending == "lost":
        assert run.all("lock")[2:] == [
            {"step": "lost", "holders": {"node": "them"}},
            {"step": "released"},
        ]
        assert [claim.name for claim in machine.claims()] == ["lock.other"]
    elif ending == "terminated":
        assert steps(run)[-1] == "released", run.output
        assert machine.claims() == []
    else:
        assert "no longer held" in run.output


def test_a_host_that_joins_late_is_named_first_and_then_locked(tmp_path, machine):
    # This `ssh` connects nowhere. Once the host is up, it runs the command here.
    ssh = tmp_path / "ssh"
    ssh.write_text(
        f'#!/bin/sh\n[ -e {tmp_path}/up ] || exit 255\nfor last; do :; done\nexec sh -c "$last"\n'
    )
    ssh.chmod(0o755)
    hosts = {"slow": {"ansible_connection": "ssh", "ansible_ssh_executable": str(ssh)}}
    boot = [{"raw": f"touch {tmp_path}/up"}, {"add_host": {"name": "added"}}]
    count = {"raw": f"ls {machine.folder}/lock.* >{tmp_path}/seen", "run_once": True}
    plays = [runs.play("localhost", boot), runs.play("all", [count])]
    run = runs.finish(tmp_path, start(tmp_path, machine, plays, hosts))

    assert run.exit_code == 0, run.output
    assert run.all("lock")[1:] == [
        {"step": "claimed", "locked": [], "unlocked": {"slow": "silent"}},
        {"step": "claimed", "locked": ["slow", "added"], "unlocked": {}},
        {"step": "released"},
    ]
    assert run.names().index("lock") < run.names().index("start")
    assert len((tmp_path / "seen").read_text().split()) == 2
