"""Hosts that an apply leaves out, and dead ones, change nothing for the others."""

import socket

import runs

HOSTS = ["a", "b", "c"]

NOTE_RUN = {"shell": "echo {{ inventory_hostname }} >>{{ playbook_dir }}/runs"}
SET_PORT = {"set_fact": {"app_port": "port of {{ inventory_hostname }}"}}


def apply(root, plays, *, dead=(), check=False, **changes):
    """`a` is held, and is a bystander. The `dead` hosts are at a closed port."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = {"ansible_host": "127.0.0.1", "ansible_port": closed.getsockname()[1]}
        hosts = {name: nowhere if name in dead else runs.NODE for name in HOSTS}
        if check:
            settings = {"run": runs.check_kind(**changes)}
        else:
            kind = runs.apply_kind(take_part=True, held=["a"], **changes)
            settings = {"run": kind, "scope": {"only": None, "excluded": ["a"]}}
        runs.lay_out(root, plays, {"all": {"hosts": hosts}}, **settings)
        return runs.finish(root, runs.start(root, ["--check"] if check else []))


def hosts_that_ran(root):
    file = root / "project/runs"
    return file.read_text().split() if file.exists() else []


def failures(run):
    failed = [result for result in run.all("result") if result["status"] == "failed"]
    return {result["host"]: result["steps"][0]["message"] for result in failed}


def publish(**values):
    return {"set_stats": {"data": values, "per_host": True}}


def test_a_bystander_gives_its_values_and_nothing_runs_on_it(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/more.yml").write_text(f"- {NOTE_RUN}")
    tasks = [
        SET_PORT,
        {"command": "echo read", "register": "probe", "check_mode": False, "changed_when": False},
        NOTE_RUN | {"run_once": True},
        NOTE_RUN | {"check_mode": False, "when": "inventory_hostname == 'a'"},
        NOTE_RUN | {"changed_when": False, "when": "inventory_hostname == 'a'"},
        {"include_tasks": "more.yml", "when": "inventory_hostname != 'b'"},
        publish(seen="{{ hostvars.a.app_port }}, {{ hostvars.a.probe.stdout }}"),
        publish(hosts="{{ ansible_play_hosts }}"),
    ]
    run = apply(tmp_path, [runs.play("all", tasks)])

    assert run.exit_code == 0, run.output
    assert hosts_that_ran(tmp_path) == ["b", "c"]
    assert run.all("stats")[0]["published"]["c"] == {"seen": "port of a, read", "hosts": HOSTS}


def test_a_dead_bystander_stops_no_play_and_takes_no_place_in_a_batch(tmp_path):
    ping = {"raw": "true", "check_mode": False, "changed_when": False}
    plays = [
        runs.play("all", [ping]) | {"any_errors_fatal": True, "max_fail_percentage": 0},
        runs.play("a", [ping]),
        runs.play("all", [NOTE_RUN]) | {"serial": [1, 2]},
    ]
    run = apply(tmp_path, plays, dead=["a"])

    assert run.exit_code == 0, run.output
    assert hosts_that_ran(tmp_path) == ["b", "c"]
    assert [batch["hosts"] for batch in run.all("batch")][2:] == [["a"], ["b"], ["c"]]


def test_a_bystander_neither_ends_a_play_nor_keeps_a_failed_one_going(tmp_path):
    end = {"meta": "end_play", "when": "inventory_hostname == 'a'"}
    plays = [
        runs.play("all", [end, NOTE_RUN]) | {"serial": 2},
        runs.play("a,b", [{"fail": {}, "when": "inventory_hostname == 'b'"}]),
        runs.play("c", [NOTE_RUN]),
    ]
    run = apply(tmp_path, plays)

    assert run.exit_code != 0
    assert sorted(hosts_that_ran(tmp_path)) == ["b", "c"], run.output


def test_a_value_that_check_mode_made_up_and_a_change_to_a_held_host_are_refused(tmp_path):
    tasks = [
        {"command": "echo token", "register": "made"},
        {"set_fact": {"token": "{{ made.stdout }}"}},
        {"stat": {"path": "/"}, "delegate_to": "a"},
        {"debug": {"msg": "{{ hostvars.a.token | default('none') }}"}, "when": "is_b"},
        NOTE_RUN | {"delegate_to": "a"},
    ]
    play = runs.play("all", tasks) | {"vars": {"is_b": "{{ inventory_hostname == 'b' }}"}}
    run = apply(tmp_path, [play])

    assert "needs `token` of a, which is left out" in failures(run)["b"], run.output
    assert "could change a, which is held" in failures(run)["c"]
    assert hosts_that_ran(tmp_path) == []


def test_an_apply_refuses_what_a_dead_host_lacks_but_not_its_inventory(tmp_path):
    def on(host, text):
        return {"debug": {"msg": text}, "when": f"inventory_hostname == '{host}'"}

    tasks = [
        on("b", "{{ hostvars.a.ansible_connection }} {{ hostvars.a.weight | default(1) }}"),
        NOTE_RUN,
        on("b", "{{ hostvars.a.app_port is defined }}"),
        on("c", "{{ ansible_play_hosts }}"),
    ]
    known = {"down": ["a"], "values": {"a": {"weight": "inventory"}}}
    run = apply(tmp_path, [runs.play("all", tasks)], **known)

    assert sorted(hosts_that_ran(tmp_path)) == ["b", "c"], run.output
    assert "needs `app_port` of a" in failures(run)["b"]
    assert "from which a is missing" in failures(run)["c"]


def test_a_check_goes_on_past_a_dead_host_and_reports_what_others_wanted_of_it(tmp_path):
    (tmp_path / "project/group_vars").mkdir(parents=True)
    (tmp_path / "project/group_vars/all.yml").write_text("backend: {port: '{{ app_port }}'}")
    members = "{% for host in groups.all %}{{ hostvars[host].backend.port }}{% endfor %}"
    plays = [
        runs.play("a", [{"ping": {}}]),
        runs.play("b", [SET_PORT, {"debug": {"msg": members}}]),
        runs.play("c", [{"debug": {}, "delegate_to": "b"}]),
    ]
    run = apply(tmp_path, plays, dead=["a"], check=True)

    _, _, of_b, of_c = [event["other_hosts"] for event in run.all("evaluated")]
    assert of_b["values"]["a"] == {"backend": True, "app_port": False}, run.output
    assert (of_b["groups"], of_c["delegates"]) == (["all"], ["b"])


def test_a_check_goes_on_past_a_fatal_error_and_reports_the_hosts_that_run_once_stops(tmp_path):
    failure = {"fail": {}, "when": "inventory_hostname == 'a'"}
    plays = [
        runs.play("a,b", [failure, {"debug": {}}]) | {"any_errors_fatal": True},
        runs.play("b,c", [{"fail": {}, "run_once": True}]),
    ]
    run = apply(tmp_path, plays, check=True)

    results = [(result["host"], result["status"]) for result in run.all("result")]
    assert results[2:] == [("b", "ok"), ("b", "failed")], run.output
    order = [name for name in run.names() if name in ("batch", "aborted")]
    assert order[:3] == ["batch", "batch", "aborted"]


def test_the_check_after_an_apply_runs_nothing_for_real_on_a_host_that_was_left_out(tmp_path):
    plays = [runs.play("all", [NOTE_RUN | {"check_mode": False}])]
    run = apply(tmp_path, plays, check=True, applied={"only": ["a", "b"], "excluded": ["a"]})

    assert hosts_that_ran(tmp_path) == ["b"], run.output
