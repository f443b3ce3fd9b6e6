"""What a run reports of the files that tasks take and make on the controller."""

import pytest
from runs import check

ERRAND = {"delegate_to": "localhost", "check_mode": False}

TASKS = [
    {"name": "Stage", "copy": {"src": "app", "dest": "staged", "remote_src": True}, **ERRAND},
    {"name": "Edit", "lineinfile": {"dest": "app", "line": "more"}, **ERRAND},
    {
        "copy": {"src": "https://user:canary@127.0.0.1/app?a", "dest": "x", "remote_src": True},
        "ignore_errors": True,
        **ERRAND,
    },
    {"name": "Send", "copy": {"src": "home/", "dest": "{{ playbook_dir }}/sent/"}},
    {"name": "Load", "include_vars": {"dir": "vars"}},
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = tmp_path_factory.mktemp("root") / "project"
    for name in ("app", "home/.terraformrc", "vars/empty.yml", "group_vars/all/empty.yml"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("{}\n")
    return project


@pytest.fixture(scope="module")
def run(project):
    run = check(project.parent, TASKS)
    assert run.exit_code == 0, run.output
    return run


def uses(run, how, path):
    return [file for file in run.all("file") if (file["how"], file["path"]) == (how, str(path))]


def test_an_errand_names_its_product_and_its_source(run, project):
    [step] = run.during("Stage").all("controller_step")
    assert step["is_errand"]
    assert step["may_have_built"]
    assert step["products"] == [str(project / "staged")]
    assert [file["hosts"] for file in uses(run.during("Stage"), "read", project / "app")] == [
        ["node"]
    ]


def test_a_file_that_a_task_only_edits_is_no_product(run, project):
    [step] = run.during("Edit").all("controller_step")
    assert (step["paths"], step["products"]) == ([str(project / "app")], [])


def test_a_source_that_is_a_url_is_no_input(run):
    assert [file for file in run.all("file") if "canary" in file["path"]] == []


def test_a_task_in_check_mode_is_no_step(run):
    assert run.during("Send").all("controller_step") == []


def test_only_the_folders_that_tasks_name_are_taken_whole(run, project):
    whole = {file["path"] for file in run.all("file") if file["takes_all"]}
    assert whole == {str(project / "home"), str(project / "vars")}
    assert uses(run, "list", project / "group_vars/all")
