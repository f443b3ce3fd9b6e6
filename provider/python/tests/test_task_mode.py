"""The decision of how a task runs on a host, without Ansible."""

import pytest

from terraform_ansible.control.task_mode import ActionFacts, Mode, Situation, decide

APPLY = {"is_apply": True, "check_mode": False}
CHECK = {"is_apply": False, "check_mode": True}
REAL_IN_CHECK = {"is_apply": False, "check_mode": False}
BYSTANDER = APPLY | {"host_is_bystander": True}
APPLIED = {"host_is_applied": True}
VOUCHED = {"is_vouched_for": True, "never_changes": True}
PROBE = VOUCHED | {"is_probe": True}


@pytest.mark.parametrize(
    ("task", "mode"),
    [
        (APPLY, Mode.AS_WRITTEN),
        (CHECK, Mode.AS_WRITTEN),
        (CHECK | PROBE, Mode.FOR_REAL),
        (CHECK | {"never_changes": True}, Mode.AS_WRITTEN),
        (APPLY | PROBE | {"check_mode": True}, Mode.AS_WRITTEN),
        (BYSTANDER, Mode.CHECK_MODE),
        (BYSTANDER | VOUCHED, Mode.FOR_REAL),
        (BYSTANDER | {"never_changes": True}, Mode.CHECK_MODE),
        (BYSTANDER | {"never_changes": True, "check_mode": "{{ dry }}"}, Mode.CHECK_MODE),
        (BYSTANDER | PROBE | {"check_mode": True}, Mode.FOR_REAL),
        (BYSTANDER | {"is_include": True}, Mode.AS_WRITTEN),
    ],
)
def test_the_mode_that_is_imposed_before_a_task_is_evaluated(task, mode):
    assert decide(Situation(**task)).mode is mode


@pytest.mark.parametrize(
    ("task", "action", "mode"),
    [
        (CHECK, {}, Mode.AS_WRITTEN),
        (REAL_IN_CHECK, {}, Mode.HELD_BACK),
        (REAL_IN_CHECK | APPLIED, {}, Mode.AS_WRITTEN),
        (REAL_IN_CHECK | APPLIED, {"delegate_is_withheld": True}, Mode.HELD_BACK),
        (REAL_IN_CHECK | {"never_changes": True}, {}, Mode.AS_WRITTEN),
        (REAL_IN_CHECK, {"needs_connection": False}, Mode.AS_WRITTEN),
        (REAL_IN_CHECK, {"only_stages_files": True}, Mode.AS_WRITTEN),
        (REAL_IN_CHECK, {"is_nested": True}, Mode.AS_WRITTEN),
        (APPLY, {"delegate_is_withheld": True}, Mode.AS_WRITTEN),
        (APPLY, {"delegate_is_held": True}, Mode.FAILS_IF_IT_CHANGES),
        (APPLY, {"delegate_is_held": True, "is_nested": True}, Mode.FAILS_IF_IT_CHANGES),
        (APPLY | VOUCHED, {"delegate_is_held": True}, Mode.AS_WRITTEN),
        (APPLY | {"never_changes": True}, {"delegate_is_held": True}, Mode.FAILS_IF_IT_CHANGES),
        (APPLY | {"check_mode": True}, {"delegate_is_held": True}, Mode.AS_WRITTEN),
    ],
)
def test_the_mode_of_an_action(task, action, mode):
    assert decide(Situation(**task, action=ActionFacts(**action))).mode is mode


@pytest.mark.parametrize(
    ("task", "action", "spares"),
    [
        (APPLY | APPLIED, {}, True),
        (APPLY | APPLIED | {"check_mode": True}, {}, True),
        (APPLY | APPLIED, {"delegate_is_held": True}, True),
        (REAL_IN_CHECK | APPLIED, {}, True),
        (APPLY, {}, False),
        (CHECK | APPLIED, {}, False),
        (REAL_IN_CHECK | APPLIED, {"delegate_is_withheld": True}, False),
        (APPLY | APPLIED | {"is_handler": True}, {}, False),
        (APPLY | APPLIED | {"never_changes": True}, {}, False),
        (APPLY | APPLIED | {"never_changes": True}, {"has_ignored_ledger_finding": True}, True),
        (APPLY | APPLIED, {"needs_connection": False}, False),
        (APPLY | APPLIED, {"is_slow_and_without_effect": True}, False),
        (APPLY | APPLIED, {"is_nested": True}, False),
        (APPLY | APPLIED, {"may_match_ignore_rule": False}, False),
    ],
)
def test_only_a_repair_that_could_undo_ignored_drift_is_tried_first(task, action, spares):
    facts = ActionFacts(**{"may_match_ignore_rule": True} | action)
    assert decide(Situation(**task, action=facts)).spares_ignored_drift is spares


@pytest.mark.parametrize("is_nested", [False, True])
def test_only_the_outermost_action_has_its_retries_cut(is_nested):
    facts = ActionFacts(has_retries=True, is_nested=is_nested)
    assert decide(Situation(**CHECK, action=facts)).cuts_retries is not is_nested
