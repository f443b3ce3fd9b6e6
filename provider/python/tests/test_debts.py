"""A handler that was notified and did not succeed runs once in the next apply, in its place."""

import os
import shutil

import pytest
import runs

from terraform_ansible.control import debt_files

OWNERS = ["0a", "0b"]


def log(word, **keywords):
    """A task that logs `word`, unless there is a file that makes it fail."""
    command = f"[ ! -e ../fail-{word} ] && echo {word} >>../log"
    return {"name": word, "shell": command, **keywords}


def write(notify):
    return {"name": "write", "copy": {"dest": "../file", "content": "x"}, "notify": notify}


FLUSH = {"meta": "flush_handlers"}


@pytest.fixture
def apply(tmp_path):
    """Applies a play, and gives the words that it logged. The host's user is never root."""
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "id").write_text("#!/bin/sh\necho 1000\n")
    (programs / "id").chmod(0o755)

    def run(tasks, handlers, failing=None, **keywords):
        shutil.rmtree(tmp_path / "run", ignore_errors=True)
        for file in [*tmp_path.glob("fail-*"), *tmp_path.glob("log")]:
            file.unlink()
        (tmp_path / f"fail-{failing}").touch()
        runs.lay_out(
            tmp_path,
            [runs.play("all", tasks) | {"handlers": handlers} | keywords],
            {"all": {"hosts": {"node": runs.NODE}}},
            run=runs.apply_kind(debts={"owners": OWNERS, "playbook": "0c", "owed": {}}),
        )
        environment = {"PATH": f"{programs}:{os.environ['PATH']}"}
        finished = runs.finish(tmp_path, runs.start(tmp_path, [], environment))
        assert not finished.all("broken") and finished.all("stats"), finished.output
        assert (finished.exit_code == 0) == (failing is None), finished.output
        if failing is None:
            assert not (tmp_path / ".local/state/terraform-ansible").exists()
        logged = tmp_path / "log"
        return logged.read_text().split() if logged.exists() else []

    return run


def test_only_the_handlers_that_did_not_succeed_run_again_and_in_their_place(apply, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/steps.yml").write_text(f"[{log('stop')}, {log('start')}]")
    handlers = [
        log("first", listen="topic", notify="chained"),
        {"name": "steps", "include_tasks": "steps.yml", "listen": "topic"},
        log("chained"),
        {"debug": {"msg": "Nothing can notify a handler that has neither a name nor a topic."}},
    ]
    tasks = [FLUSH, log("before"), write("topic"), FLUSH, log("after")]

    assert apply(tasks, handlers, failing="start") == ["before", "first", "stop"]
    assert apply(tasks, handlers) == ["before", "stop", "start", "chained", "after"]


def test_a_loop_that_fails_half_way_owes_and_a_lost_notifier_waits_for_the_last_flush(apply):
    paths = ["../file", "../missing/file"]
    loop = {"copy": {"dest": "{{ item }}", "content": "x"}, "loop": paths, "notify": "restart"}

    assert apply([loop], [log("restart")], failing="loop") == []
    logged = apply([FLUSH, log("task")], [log("restart")], post_tasks=[log("last")])
    assert logged == ["task", "last", "restart"]


def test_nothing_is_owed_for_no_change_nor_for_what_the_playbook_passes_over(apply):
    handlers = [log("skipped", when=False), {"name": "excused", "fail": {}, "ignore_errors": True}]
    ended = {"debug": {}, "changed_when": True, "notify": "restart"}
    tasks = [write(["skipped", "excused"]), FLUSH, ended, {"meta": "end_host"}]
    assert apply(tasks, [*handlers, log("restart")]) == []

    tasks = [write("restart"), log("validate")]
    assert apply(tasks, [log("restart")], failing="validate") == []
    assert apply(tasks, [log("restart")]) == ["validate"]


def test_a_role_that_is_included_as_the_play_runs_pays_its_debt(apply, tmp_path):
    role = tmp_path / "project/roles/app"
    for part, content in {
        "tasks": write("topic"),
        "handlers": log("{{ unit }}", listen="topic"),
    }.items():
        (role / part).mkdir(parents=True)
        (role / part / "main.yml").write_text(f"[{content}]")
    tasks = [{"include_role": {"name": "app"}}, log("validate")]
    keywords = {"vars": {"unit": "web"}, "strategy": "free"}

    assert apply(tasks, [], failing="validate", **keywords) == []
    assert apply(tasks, [], **keywords) == ["validate", "web"]


def test_a_file_on_a_host_is_no_debt_unless_its_names_are_digests():
    fields = '"playbook": "", "play": "", "handler": "h", "handler_name": "", "notifier": ""'
    line = f'{{"id": "%s", "owners": ["0a"], {fields}, "change": "", "later": 1}}'
    output = "\n".join(["Welcome", line % "0f", line % "$(reboot)", (line % "0e")[:40], "1"])

    assert [debt["id"] for debt in debt_files.debts_in(output)] == ["0f"]
