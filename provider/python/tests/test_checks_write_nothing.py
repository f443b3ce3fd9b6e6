"""A check writes only what has been applied, and waits for nothing that it has made up."""

import json

import runs

NOT_APPLIED = {"only": [], "excluded": []}


def write(name):
    return {"copy": {"dest": f"{{{{ playbook_dir }}}}/{name}.made", "content": ""}}


def touch(name, **keywords):
    return write(name) | {"check_mode": False} | keywords


def made(root):
    return sorted(path.stem for path in (root / "project").glob("*.made"))


def test_only_reads_and_staging_really_run_on_a_host_that_has_not_been_applied_to(tmp_path):
    tasks = [
        touch("own"),
        touch("templated", check_mode="{{ 1 == 2 }}"),
        {"block": [write("inherited")], "check_mode": False},
        {"command": "touch async.made", "async": 9, "poll": 1, "check_mode": False},
        {"command": "touch command.made", "delegate_to": "localhost", "check_mode": False},
        touch("vouched", changed_when=False),
        touch("staged", delegate_to="localhost"),
    ]
    run = runs.check(tmp_path, tasks, applied=NOT_APPLIED)

    assert run.exit_code == 0, run.output
    assert made(tmp_path) == ["staged", "vouched"]
    assert len(run.all("held_back")) == 5


def test_no_real_task_is_delegated_to_a_held_host(tmp_path):
    plays = [runs.play("app", [touch("own"), touch("delegated", delegate_to="held")])]
    inventory = {"all": {"hosts": {"app": runs.NODE, "held": runs.NODE}}}
    kind = runs.check_kind(applied={"only": None, "excluded": ["held"]})
    runs.lay_out(tmp_path, plays, inventory, run=kind)
    run = runs.finish(tmp_path, runs.start(tmp_path, ["--check"]))

    assert made(tmp_path) == ["own"], run.output


def test_a_check_reads_cached_facts_keeps_its_own_in_memory_and_does_not_wait(tmp_path):
    cache = tmp_path / "facts"
    environment = {
        "ANSIBLE_CACHE_PLUGIN": "jsonfile",
        "ANSIBLE_CACHE_PLUGIN_CONNECTION": str(cache),
    }
    first = tmp_path / "apply"
    plays = [runs.play("all", [{"set_fact": {"token": "real", "old": 1, "cacheable": True}}])]
    runs.lay_out(first, plays, {"all": {"hosts": {"node": runs.NODE}}}, run=runs.apply_kind())
    runs.finish(first, runs.start(first, [], environment))
    stored = {file: file.read_text() for file in cache.iterdir()}
    assert "real" in json.dumps(list(stored.values()))

    waits = {"retries": 100, "delay": 100}
    tasks = [
        {"command": "echo x", "register": "made", "until": "made.stdout == 'x'"} | waits,
        {"ping": {}, "until": "made.stdout == 'x'", "ignore_errors": True} | waits,
        {"set_fact": {"token": "made up", "cacheable": True}},
        {"assert": {"that": ["ansible_facts.token == 'made up'", "ansible_facts.old == 1"]}},
        {"meta": "clear_facts"},
        {"assert": {"that": "ansible_facts.old is undefined"}},
    ]
    run = runs.check(tmp_path, tasks, environment)

    assert run.exit_code == 0, run.output
    assert {file: file.read_text() for file in cache.iterdir()} == stored
