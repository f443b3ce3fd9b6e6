"""Ansible's private names are in `compat` alone, and a missing one is noticed at start-up."""

import ast
import re
import sys

import pytest
import runs
from ansible.playbook.play import Play
from ansible.playbook.task import Task

from terraform_ansible import compat, startup
from terraform_ansible.resident import payload

PACKAGE = runs.SOURCE / "terraform_ansible"

CHECKED = [name for key, names in vars(compat).items() if key.startswith("FOR_") for name in names]

# These belong to Python's standard library.
STANDARD_MODULES = {"os", "sys", "atexit"}


def is_private(name):
    return re.fullmatch(r"_[A-Za-z]\w*", name) and name not in sys.stdlib_module_names


def private_names(source):
    """The underscore names that `source` uses and does not define, also as strings or imports."""
    nodes = list(ast.walk(ast.parse(source)))
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            own.add(node.attr)

    # A piece of an f-string is not a whole name.
    pieces = {piece for node in nodes if isinstance(node, ast.JoinedStr) for piece in node.values}

    used = set()
    for node in nodes:
        if isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value)
            if owner not in STANDARD_MODULES and not (owner == "self" and node.attr in own):
                used.add(node.attr)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            if node not in pieces and re.fullmatch(r"[\w.]+", node.value):
                used.update(node.value.split("."))
        elif isinstance(node, ast.ImportFrom):
            used.update(node.module.split("."))
        elif isinstance(node, ast.alias):
            used.update(node.name.split("."))
    return {name for name in used if is_private(name)}


@pytest.mark.parametrize(
    "source",
    [
        "task._private",
        "task._private = 1",
        "self._private",
        "getattr(task, '_private')",
        "from ansible._private import thing",
        "from ansible import _private",
        "import ansible._private.thing",
        "import_module('ansible._private.thing')",
    ],
)
def test_the_search_finds_a_private_name_in_each_form(source):
    assert private_names(source) == {"_private"}


def test_only_compat_uses_private_names_or_wraps_classes_on_the_controller():
    files = [*PACKAGE.rglob("*.py"), *(runs.SOURCE / "plugins").rglob("*.py")]
    files = [file for file in files if PACKAGE / "host" not in file.parents]
    files.remove(PACKAGE / "compat.py")
    assert len(files) > 20
    for file in files:
        source = file.read_text()
        assert private_names(source) == set(), file
        assert not re.search(r"compat\.wrap\(([A-Z]|\w+_loader)|setattr\(", source), file


def test_each_private_name_in_compat_and_on_hosts_is_declared():
    source = (PACKAGE / "compat.py").read_text()
    declared = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in vars(compat):
            declared |= private_names(ast.unparse(node))
    declared.update([compat.MODULE_WRAPPER_FUNCTION, compat.RSYNC_SSH_ARGUMENT])
    declared.update([*compat.SETTING_PREFIXES, compat.MODULE_OF_MAPPING])
    declared |= private_names(repr(compat.IMPORTED_BY_FORKS))
    # This is the prefix of many names, and if it changed it would only cause needless comparisons.
    declared.add("_ansible_")
    # These belong to the journal, and to named tuples.
    declared.update(["_BOOT_ID", "_PID", "_UID", "_replace"])
    for file in [PACKAGE / "compat.py", *(PACKAGE / "host").rglob("*.py")]:
        assert private_names(file.read_text()) - declared == set(), file


def test_each_attribute_that_is_set_on_ansibles_objects_is_declared():
    """If Ansible renamed such an attribute, setting the old one would do nothing, in silence."""
    files = [file for file in PACKAGE.rglob("*.py") if PACKAGE / "host" not in file.parents]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    stores = [n for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)]
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    fields = [line for each in classes for line in each.body if isinstance(line, ast.AnnAssign)]

    own = {store.attr for store in stores if ast.unparse(store.value) == "self"}
    own |= {field.target.id for field in fields}
    # A playbook's keywords and a plugin's `run` are public.
    public = {*Task.fattributes, *Play.fattributes, "run"}
    declared = {name.last_part() for name in CHECKED}
    foreign = {store.attr for store in stores if ast.unparse(store.value) not in STANDARD_MODULES}
    unknown = foreign - own - public - declared
    assert {name for name in unknown if not name.startswith("terraform_")} == set()


def test_each_declared_name_is_checked_for_some_feature(settings):
    tasks = {"debts": {"owed": {}}, "ignore_rules": [{"task": "*"}], "lock": {"token": "any"}}
    needed = set()
    for kind in (runs.apply_kind(**tasks), runs.check_kind(runners=True, recording={})):
        settings.update(run=kind, inline_playbook="any")
        needed |= {name for feature in startup._features() for name in feature.needs}
    declared = {name for name in vars(compat).values() if isinstance(name, compat.Name)}
    assert needed == declared | set(CHECKED)


def test_code_for_hosts_imports_nothing_of_the_controller():
    for file in (PACKAGE / "host").rglob("*.py"):
        # Imports for type annotations are inside an `if`, and so not at the top level.
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("terraform_ansible"):
                assert node.module.startswith("terraform_ansible.host"), file


def test_this_ansible_has_every_name():
    assert compat.missing(CHECKED) == []


def test_each_kind_of_name_can_be_missing():
    names = [
        compat.Name("ansible.no_such_module", "thing"),
        compat.Method("ansible.plugins.action", "NoSuchClass.run"),
        compat.Method("ansible.plugins.action", "ActionBase._no_such_method"),
        compat.InstanceAttribute("ansible.playbook.task", "Task._no_such_attribute"),
        compat.WordInSource("ansible.no_such_package.module", "word"),
        compat.WordInSource("ansible.parsing.mod_args", "_raw_par"),
        compat.WordInSource("ansible.parsing.mod_args", "aw_params"),
    ]
    assert compat.missing(names) == [name.label() for name in names]


def tasks_that_write(file):
    return [{"command": f"touch {file}", "check_mode": False}]


def test_without_a_name_for_recording_the_check_runs_and_nothing_is_recorded(tmp_path):
    environment = runs.ansible_with_renamed(tmp_path, ["_transfer_file", "_remove_tmp_path"])
    run = runs.check(tmp_path, tasks_that_write(tmp_path / "ran"), environment, recording={})

    assert run.exit_code == 0, run.output
    assert run.names()[:2] == ["hello", "missing_names"]
    names = ["ActionBase._remove_tmp_path", "ActionBase._transfer_file"]
    assert run.all("missing_names") == [
        {"feature": "the fast check", "guard": False, "names": names}
    ]
    assert (tmp_path / "ran").exists()
    assert [result["status"] for result in run.all("result")] == ["changed"]
    assert run.names()[-1] == "stats"
    assert not {"recorded", "call", "broken"} & set(run.names())


def test_with_a_payload_in_other_words_modules_go_ansibles_own_way(tmp_path):
    environment = runs.ansible_with_renamed(tmp_path, ["zip_data", "ZIPDATA"])
    run = runs.check(tmp_path, [{"ping": {}}], environment, runners=True, recording={})

    assert [result["status"] for result in run.all("result")] == ["ok"], run.output
    features = [event["feature"] for event in run.all("missing_names")]
    assert features == ["the runners on hosts", "the fast check"]


@pytest.mark.parametrize("ending", ["(\nzipped='')", "(*arguments)", "(\n)\nexit()"])
def test_a_payload_of_an_unknown_shape_is_only_unusual(ending):
    with pytest.raises(payload.UnusualPayloadError):
        payload.parse(f"{compat.MODULE_WRAPPER_FUNCTION}{ending}".encode())


def test_without_the_end_of_a_play_an_apply_with_held_hosts_does_not_start(tmp_path):
    environment = runs.ansible_with_renamed(tmp_path, ["end_play"])
    kind = runs.apply_kind(take_part=True, held=["other"])
    run = runs.check(tmp_path, tasks_that_write(tmp_path / "ran"), environment, run=kind)

    [missing] = run.all("missing_names")
    assert (missing["guard"], missing["names"]) == (True, ["PlayIterator.end_play"])
    assert not (tmp_path / "ran").exists()


def test_without_a_name_for_a_guard_no_task_runs(tmp_path):
    names = ["_get_diff", "decrypt_and_get_vault_id", "_included_path", "_role_path", "_uuid"]
    environment = runs.ansible_with_renamed(tmp_path, [*names, "set_options"])
    watch = {"paths": [str(tmp_path)], "salt": ""}
    run = runs.check(tmp_path, tasks_that_write(tmp_path / "ran"), environment, watch=watch)

    assert run.exit_code != 0
    assert run.names() == ["hello"] + ["missing_names"] * 7, run.output
    assert all(event["guard"] for event in run.all("missing_names"))
    assert {event["feature"]: event["names"] for event in run.all("missing_names")} == {
        "the checking of host keys": ["ConnectionBase.set_options"],
        "the guard on refused passwords": ["ConnectionBase.set_options"],
        "the report of tasks and results": ["Base._uuid"],
        "the masking of vault values": ["VaultLib.decrypt_and_get_vault_id"],
        "the censoring of Ansible's output": ["CallbackBase._get_diff"],
        "the tracking of local files": ["Role._role_path"],
        "the locking and watching of hosts": ["Play._included_path"],
    }
    assert not (tmp_path / "ran").exists()
