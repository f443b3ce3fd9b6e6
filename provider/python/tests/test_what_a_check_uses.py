"""A replay is given up, or compares more, only for what a check was seen to use."""

import json

import pytest
import runs

PLUGINS = """
import datetime, getpass, glob, os, pathlib, random, re, secrets, socket, subprocess, time, uuid

def lazily(_):
    yield time.time()

FUNCTIONS = {
    "pure": lambda x: sorted(re.findall(".", str(x))),
    "parses_a_date": lambda _: str(datetime.datetime.strptime("2020", "%Y")),
    "seeded": lambda _: random.Random(1).random(),
    "reads_a_file": lambda _: pathlib.Path("input.txt").read_text(),
    "reads_a_variable": lambda _: os.getenv("SHADE", ""),
    "looks_for_a_file": lambda _: os.path.exists("absent.txt"),
    "clock": lambda _: time.time(),
    "borrowed_clock": time.ctime,
    "borrowed_token": secrets.token_hex,
    "calendar": lambda _: str(datetime.date.today()),
    "lazy_clock": lazily,
    "dice": lambda _: random.random(),
    "own_dice": lambda _: random.Random().random(),
    "token": lambda _: secrets.token_hex(),
    "uuid": lambda _: str(uuid.uuid4()),
    "process": lambda _: subprocess.getoutput("true"),
    "network": lambda _: socket.socket().connect_ex(("127.0.0.1", 1)),
    "age": lambda _: os.path.getmtime("input.txt"),
    "whole_env": lambda _: len(dict(os.environ)),
    "machine": lambda _: socket.gethostname(),
    "user": lambda _: os.getuid(),
}

class FilterModule:
    def filters(self):
        return FUNCTIONS

class TestModule:
    def tests(self):
        return {"late": lambda _: time.time() > 0, "odd_one": lambda x: x == 1}
"""

LOOKUP = """
import time
from ansible.plugins.lookup import LookupBase

class LookupModule(LookupBase):
    def run(self, terms, variables=None, **options):
        if terms == ["time"]:
            return [time.time()]
        return [str(variables[name]) for name in terms]
"""

HAZARDS = {
    "1 | own.tools.pure": None,
    "1 | own.tools.parses_a_date": None,
    "1 | own.tools.seeded": None,
    "1 | own.tools.reads_a_file": None,
    "1 | own.tools.reads_a_variable": None,
    "1 | own.tools.looks_for_a_file": None,
    "1 is own.tools.odd_one": None,
    "lookup('own.tools.peek', 'inventory_hostname')": None,
    "'input.txt' is exists": None,
    "'now() and date_time are only words here'": None,
    "1 | own.tools.clock": "the filter `own.tools.clock` reads the clock",
    "1 | own.tools.borrowed_clock": "the filter `own.tools.borrowed_clock` reads the clock",
    "1 | own.tools.borrowed_token": "the filter `own.tools.borrowed_token` uses randomness",
    "1 | own.tools.calendar": "the filter `own.tools.calendar` reads the clock",
    "1 | own.tools.lazy_clock | list": "the filter `own.tools.lazy_clock` reads the clock",
    "[1] | map('own.tools.clock') | list": "the filter `own.tools.clock` reads the clock",
    "1 is own.tools.late": "the test `own.tools.late` reads the clock",
    "lookup('own.tools.peek', 'time')": "the lookup `own.tools.peek` reads the clock",
    "1 | own.tools.dice": "the filter `own.tools.dice` uses randomness",
    "1 | own.tools.own_dice": "the filter `own.tools.own_dice` uses randomness",
    "1 | own.tools.token": "the filter `own.tools.token` uses randomness",
    "1 | own.tools.uuid": "the filter `own.tools.uuid` uses randomness",
    "lookup('random_choice', 1, 2)": "the lookup `random_choice` uses randomness",
    "1 | own.tools.process": "the filter `own.tools.process` starts a process",
    "lookup('pipe', 'true')": "the lookup `pipe` starts a process",
    "1 | own.tools.network": "the filter `own.tools.network` uses the network",
    "1 | own.tools.age": "the filter `own.tools.age` reads a file's time, size or owner",
    "1 | own.tools.whole_env": "the filter `own.tools.whole_env` reads the whole environment",
}

# Each has one volatile key that it uses, or None if it uses none.
USED_KEYS = {
    "tls_validate_timeout": None,
    "s.stat.mode": None,
    "s.stat.exists == true": None,
    "s is changed": None,
    "s.stat | default({}) is mapping": None,
    "ansible_facts.os_family": None,
    "[s] | map(attribute='stat.exists') | list": None,
    "s.stat.atime": "atime",
    "s.stat.get('a' ~ 'time')": "atime",
    "[s] | map(attribute='stat.atime') | list": "atime",
    "s.stat == t.stat": "atime",
    "s.stat in [t.stat]": "atime",
    "inventory_hostname ~ '_off' not in vars": None,
    "s.stat.values() | list | length": "atime",
    "s.stat | dict2items | length": "atime",
    "s | to_json | length": "atime",
    "s | own.tools.pure | length": "atime",
    "lookup('own.tools.peek', 's') | length": "atime",
    "ansible_facts.date_time.year": "date_time.year",
    "lookup('vars', 'ansible_' ~ 'date_time').year": "date_time.year",
}

BOUND = {
    "lookup('file', playbook_dir ~ '/input.txt')": None,
    "(playbook_dir ~ '/input.txt') is file": None,
    "(playbook_dir ~ '/input.txt') | basename": None,
    "playbook_dir | basename": "playbook_folder",
    "playbook_dir | hash('sha1')": "playbook_folder",
    "playbook_dir.split('/') | length": "playbook_folder",
    "'staging' in playbook_dir": "playbook_folder",
    "playbook_dir[-3:]": "playbook_folder",
    "1 | own.tools.machine": "machine",
    "1 | own.tools.user": "user",
}

TEMPLATES = {
    "{{ inventory_hostname }}": None,
    "{{ template_host }}": "machine",
    "{{ template_uid }}": "user",
    "{{ template_fullpath }}": "playbook_folder",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("uses")
    project = root / "project"
    plugins = project / "collections/ansible_collections/own/tools/plugins"
    for name, text in {"filter/all": PLUGINS, "test/all": PLUGINS, "lookup/peek": LOOKUP}.items():
        (plugins / name).parent.mkdir(parents=True)
        (plugins / f"{name}.py").write_text(text)
    (project / "input.txt").write_text("text")

    tasks = [
        {"setup": {"gather_subset": ["!all", "!min", "date_time", "distribution"]}},
        *({"stat": {"path": "/"}, "register": name} for name in "st"),
        {"name": "To a host", "stat": {"path": "{{ playbook_dir }}/input.txt"}},
    ]
    for expression in [*HAZARDS, *USED_KEYS, *BOUND]:
        task = {"name": expression, "debug": {"msg": f"{{{{ {expression} }}}}"}}
        tasks.append({**task, "vars": {"tls_validate_timeout": 1}})
    for number, text in enumerate(TEMPLATES):
        (project / f"{number}.j2").write_text(text)
        arguments = {"src": f"{number}.j2", "dest": str(root / "rendered")}
        tasks.append({"name": f"Template {number}", "template": arguments})
    folders = {"playbook_folder": str(project)}
    run = runs.check(root, tasks, runners=True, recording=folders)
    assert run.exit_code == 0, run.output
    assert not run.all("broken") and not run.all("missing_names")
    return run


@pytest.mark.parametrize(("expression", "why"), HAZARDS.items())
def test_a_plugin_is_a_hazard_only_if_it_reaches_beyond_what_is_recorded(run, expression, why):
    reasons = [hazard["why"] for hazard in run.during(expression).all("hazard")]
    assert why in reasons if why else reasons == []


def test_loading_a_plugin_is_no_hazard_for_all_hosts(run):
    assert [hazard for hazard in run.all("hazard") if "host" not in hazard] == []


def test_what_a_plugin_reads_is_recorded(run):
    def paths(expression, how):
        files = run.during(expression).all("file")
        return [file["path"].rpartition("/")[2] for file in files if file["how"] == how]

    assert "input.txt" in paths("1 | own.tools.reads_a_file", "read")
    assert "absent.txt" in paths("1 | own.tools.looks_for_a_file", "missing")
    assert "input.txt" in paths("'input.txt' is exists", "found")
    assert "SHADE" in json.dumps(run.during("1 | own.tools.reads_a_variable").all("variables"))


@pytest.mark.parametrize(("expression", "key"), USED_KEYS.items())
def test_a_volatile_key_counts_only_if_its_value_is_used(run, expression, key):
    keys = [key for event in run.during(expression).all("used_keys") for key in event["keys"]]
    # Each of these reads the result, and so uses all of it that is not volatile.
    keys = [each for each in keys if not each.startswith("result.")]
    assert key in keys if key else keys == []


def places(run, task):
    # The modules of a local host run as the user.
    has_modules = bool(run.during(task).all("call"))
    bound = [event["to"] for event in run.during(task).all("bound")]
    return [place for place in bound if not (has_modules and place == "user")], bound


@pytest.mark.parametrize(
    ("expression", "place"), [*BOUND.items(), ("To a host", "playbook_folder")]
)
def test_a_path_binds_a_recording_unless_it_only_leads_to_a_file(run, expression, place):
    assert places(run, expression)[0] == ([place] if place else [])


@pytest.mark.parametrize(("number", "place"), enumerate(TEMPLATES.values()))
def test_a_rendered_file_binds_a_recording_to_what_it_tells_of_the_controller(run, number, place):
    others, bound = places(run, f"Template {number}")
    assert place in bound if place else others == []
