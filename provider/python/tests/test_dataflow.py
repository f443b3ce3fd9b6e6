"""What a real check reports of the variables that tasks read, and of where tasks stand."""

import json

import pytest
import runs

CHECK_MODE = "{{ ansible_check_mode }}"

TASKS = [
    {"name": "probe", "command": "echo one", "register": "out", "changed_when": False},
    {"name": "lazy", "debug": {"msg": "{{ outer.key }}"},
     "vars": {"outer": {"key": "{{ inner }}"}, "inner": "{{ out.rc }}"}},
    {"name": "lookup", "debug": {"msg": "{{ lookup('vars', 'o' ~ 'ut') }}"}},
    {"name": "other host", "debug": {"msg": "{{ hostvars.node['o' ~ 'ut'].rc }}"}},
    {"name": "template", "debug": {"msg": "{{ lookup('template', 'file.j2') }}"}},
    {"name": "empty loop", "debug": {}, "loop": "{{ out.stdout_lines }}"},
    {"name": "boolean", "set_fact": {"flag": CHECK_MODE}, "no_log": True},
    {"name": "shown {{ out.rc }}", "debug": {}, "ignore_errors": CHECK_MODE, "no_log": CHECK_MODE,
     "loop": [1, 2]},
    {"name": "both", "debug": {"msg": CHECK_MODE}, "ignore_errors": CHECK_MODE},
    {"name": "own result", "debug": {}, "register": "out",
     "changed_when": "out.failed | default(false)"},
    {"name": "hidden change", "command": "true creates=/missing", "changed_when": "1 > 2"},
    {"name": "no python", "ping": {}, "ignore_errors": True, "no_log": True,
     "vars": {"ansible_python_interpreter": "/missing"}},
    {"name": "vouched [x]", "command": "echo real", "changed_when": False, "register": "real"},
    {"name": "vouched and changing", "command": "false"},
    {"name": "uses", "assert": {"that": "real.stdout == 'real'"}},
    {"block": [{"name": "include", "include_tasks": "included.yml"}],
     "rescue": [{"name": "never reached", "debug": {}}],
     "always": [{"name": "always", "debug": {}}]},
    {"name": "stats", "set_stats": {"data": {"far": "{{ 'inf' | float }}"}}},
    {"name": "not taken", "meta": "end_host", "when": False},
    {"name": "taken", "meta": "end_host", "when": "flag"},
]  # fmt: skip


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("dataflow")
    (root / "project").mkdir()
    (root / "project/file.j2").write_text("{% if true %}{{ out.stdout }}{% endif %}")
    (root / "project/included.yml").write_text(json.dumps([{"name": "included", "debug": {}}]))
    run = runs.check(root, TASKS, probes=["vouched [?]", "vouched and *"])
    assert run.exit_code == 0, run.output
    return run


def by_task(run, event):
    names = {task["id"]: task["name"] for task in run.all("task")}
    return {names[each["task"]]: each for each in run.all(event)}


def test_a_variable_is_seen_however_it_is_reached(run):
    readers = [name for name, seen in by_task(run, "evaluated").items() if "out" in seen["reads"]]
    assert readers == ["lazy", "lookup", "other host", "template", "empty loop"]


def test_keywords_without_effect_read_nothing(run):
    evaluated = by_task(run, "evaluated")
    readers = [name for name, seen in evaluated.items() if "ansible_check_mode" in seen["reads"]]
    assert readers == ["boolean", "both"]


def test_a_result_is_seen_before_it_is_hidden(run):
    evaluated = by_task(run, "evaluated")
    assert evaluated["boolean"]["facts"] == ["flag"]
    assert evaluated["probe"]["facts"] == []
    assert evaluated["hidden change"]["module_changed"]
    assert by_task(run, "result")["hidden change"]["status"] == "ok"
    assert [name for name, it in evaluated.items() if it["module_did_not_start"]] == ["no python"]


def test_only_a_matching_task_that_never_changes_is_a_probe(run):
    assert [task["name"] for task in run.all("task") if task["probe"]] == ["vouched [x]"]
    results = by_task(run, "result")
    assert results["uses"]["status"] == "ok"
    assert results["vouched and changing"]["status"] == "skipped"


def test_includes_and_rescues_are_described(run):
    tasks = {task["name"]: task for task in run.all("task")}
    place = "{file}:{line}".format(**tasks["include"])
    assert (tasks["included"]["includes"], tasks["included"]["rescued_by"]) == ([place], [place])
    assert tasks["never reached"]["rescues"] == [place]
    assert tasks["always"]["rescued_by"] == tasks["always"]["rescues"] == []


def test_an_exit_is_reported_only_if_it_is_taken(run):
    exits = by_task(run, "exit")
    assert list(exits) == ["taken"]
    assert (exits["taken"]["scope"], exits["taken"]["reads"]) == ("host", ["flag"])


def test_published_values_are_always_json(run):
    assert run.all("stats")[0]["published"]["_run"]["far"] in ("Infinity", "inf")
