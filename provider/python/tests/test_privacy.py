import json

import pytest
import runs

from terraform_ansible.control import output
from terraform_ansible.report import privacy

ONLY_IN_APPLIES = "{{ not ansible_check_mode }}"


@pytest.mark.parametrize("mode", [0o600, "0400", "0o700", "u=rw,go=", "go-rwx", "a=,u+r"])
def test_these_modes_are_for_the_owner_only(mode):
    assert privacy.is_for_owner_only(mode)


@pytest.mark.parametrize("mode", [None, "preserve", 0o640, "644", "u=rw", "go-w", "go=,g+r"])
def test_these_modes_are_not(mode):
    assert not privacy.is_for_owner_only(mode)


def test_a_diff_is_private_if_its_file_or_its_task_is(tmp_path):
    for name, mode in {"open": 0o644, "closed": 0o600}.items():
        (tmp_path / name).write_text("old\n")
        (tmp_path / name).chmod(mode)
    (tmp_path / "source.j2").write_text("new\n")

    def line(name, **arguments):
        return {"lineinfile": {"path": str(tmp_path / name), "line": "new", **arguments}}

    template = {"template": {"src": str(tmp_path / "source.j2"), "dest": str(tmp_path / "closed")}}
    cases = [
        (line("open"), [False]),
        (line("closed"), [True]),
        (template, [True]),
        (line("closed") | {"diff": True}, [False]),
        (line("absent", create=True), [False]),
        (line("absent", create=True, mode="0600"), [True]),
        (line("open") | {"no_log": ONLY_IN_APPLIES}, [True]),
        ({"block": [line("open") | {"loop": [1, 2]}], "no_log": ONLY_IN_APPLIES}, [True, True]),
    ]
    plays = [runs.play("all", [task for task, _ in cases])]
    runs.lay_out(tmp_path, plays, {"all": {"hosts": {"node": runs.NODE}}}, show_content=True)
    run = runs.finish(tmp_path, runs.start(tmp_path, ["--check", "--diff"], None))

    assert run.exit_code == 0, run.output
    assert [
        [
            diff.get("private", False)
            for step in result["steps"]
            for diff in step["diffs"]
            if diff["shape"] == "content"
        ]
        for result in run.all("result")
    ] == [expected for _, expected in cases]


def printed(wrapper, message):
    return wrapper(lambda msg: msg, message)


def test_the_raw_output_of_ssh_is_not_printed():
    raw = str((0, b'{"content": "secret"}', b""))
    assert printed(output._print_without_raw_output, raw) == "rc=0"
    assert printed(output._print_without_raw_output, "SSH: EXEC ssh") == "SSH: EXEC ssh"


def test_results_that_a_callback_prints_as_json_are_censored(settings):
    result = {"changed": True, "diff": [{"before": "secret"}], "invocation": {"line": "secret"}}
    message = json.dumps({"tasks": [{"hosts": {"diff": result}}]})
    censored = json.loads(printed(output._print_censored_json, message))
    assert censored == {"tasks": [{"hosts": {"diff": {"changed": True}}}]}
    assert printed(output._print_censored_json, "{not json") == "{not json"
