"""A task sees the same facts whether or not Ansible has copied them for it."""

import json

import pytest
import runs

from terraform_ansible.seam.checks import ANSIBLE_RELEASE

# It returns the facts that it is given as JSON.
GIVE_FACTS = """#!/usr/bin/python
import json
from ansible.module_utils.basic import AnsibleModule
module = AnsibleModule({"facts": {}}, supports_check_mode=True)
module.exit_json(ansible_facts=json.loads(module.params["facts"].replace("@", "_ansible_")))
"""

SEEN = {
    "top": "{{ stock }}",
    "inside": "{{ ansible_facts.stock }}",
    "renamed": "{{ ansible_facts.colour }} {{ ansible_colour }}",
    "restricted": "{{ ansible_local_setting | d('hidden') }} {{ ansible_facts.local_setting }}",
}


@pytest.mark.parametrize("stock", [{"pears": [1]}, {"pears": [1], "deep": {"@mark": 1}}])
def test_the_facts_are_those_of_plain_ansible(tmp_path, stock):
    def give(**facts):
        return {"give_facts": {"facts": " " + json.dumps(facts)}}

    def seen_with(runners):
        root = tmp_path / f"runners-{runners}"
        (root / "project/library").mkdir(parents=True)
        (root / "project/library/give_facts.py").write_text(GIVE_FACTS)

        def note(name):
            content = "{{ seen | to_json }}"
            arguments = {"dest": str(root / name), "content": content}
            return {"copy": arguments, "vars": {"seen": SEEN}, "check_mode": False}

        tasks = [
            give(stock=stock, ansible_colour="red", ansible_local_setting="x"),
            # The main process renders a task's name, so these changes are made outside any fork.
            {
                "name": "{{ stock.pears.append(2) }} {{ ansible_facts.stock.pop('pears') }}",
                "ping": {},
            },
            note("first"),
            give(ansible_colour="green"),
            note("second"),
        ]
        run = runs.check(root, tasks, runners=runners)
        assert run.exit_code == 0, run.output
        return [json.loads((root / name).read_text()) for name in ("first", "second")]

    first, second = shared = seen_with(runners=True)
    assert shared == seen_with(runners=False)
    assert first["top"]["pears"] == first["inside"]["pears"] == [1]
    assert (first["renamed"], second["renamed"]) == ("red red", "green green")
    assert second["restricted"] == "hidden x"


IS_SHARED = """
from ansible.plugins.action import ActionBase
class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        top, inside = task_vars["ansible_python"], task_vars["ansible_facts"]["python"]
        return {"msg": f"shared: {top['version'] is inside['version']}"}
"""


def test_gathered_facts_are_not_copied(tmp_path):
    (tmp_path / "project/action_plugins").mkdir(parents=True)
    (tmp_path / "project/action_plugins/is_shared.py").write_text(IS_SHARED)
    tasks = [
        {"gather_facts": {"gather_subset": ["!all", "!min", "python"]}},
        {"is_shared": {}, "register": "answer"},
        {"debug": {"var": "answer.msg"}},
    ]
    run = runs.check(tmp_path, tasks, runners=True)
    # Earlier releases make one more copy, to mark the facts as unsafe.
    assert f"shared: {ANSIBLE_RELEASE >= (2, 19)}" in run.output
