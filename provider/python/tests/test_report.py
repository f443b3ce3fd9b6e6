import hashlib
import json
from types import SimpleNamespace

import pytest

from terraform_ansible.protocol.channel import emit
from terraform_ansible.report import callback, diffs, local_inputs, objects, results, text, vault


def task(**changes):
    return SimpleNamespace(
        **{"check_mode": True, "become": None, "diff": True, "args": {}, "action": "ping"} | changes
    )


def sha256(content):
    return hashlib.sha256(content.encode()).hexdigest()


@pytest.mark.parametrize(
    ("status", "result", "expected"),
    [
        ("ok", {"msg": "secret", "diff": {"before": "a"}}, {"status": "ok", "object": None}),
        (
            "changed",
            {"changed": True, "censored": "", "dest": "/a"},
            {"status": "changed", "censored": True},
        ),
        ("failed", {"censored": "", "msg": "secret"}, {"status": "failed", "censored": True}),
        (
            "failed",
            {"msg": "a ", "stderr": "b", "stdout": "c"},
            {"status": "failed", "message": "a\nb"},
        ),
        (
            "unreachable",
            {"unreachable": True, "msg": "gone"},
            {"status": "unreachable", "message": "gone"},
        ),
        ("skipped", {"false_condition": "x"}, {"status": "skipped", "by_condition": True}),
        (
            "skipped",
            {"skipped_reason": "No items in the list"},
            {"status": "skipped", "by_condition": True},
        ),
        ("skipped", {"msg": "check mode"}, {"status": "skipped", "message": "check mode"}),
    ],
)
def test_a_result_keeps_only_what_its_status_needs(settings, status, result, expected):
    assert (
        results.describe(status, task(), result) == {"for_real": False, "become": False} | expected
    )


def test_a_change_names_its_path_and_no_secret_argument(settings):
    arguments = {"path": "/a", "groups": ["x", "y"], "enabled": True, "password": "secret"}
    changed = task(args=arguments, check_mode=False, become=True, diff=False)
    assert results.describe(
        "changed", changed, {"changed": True, "diff": {"before": "secret"}}
    ) == {
        "status": "changed",
        "for_real": True,
        "become": True,
        "object": "/a",
        "path": "/a",
        "wanted": {"groups": "x, y", "enabled": "true"},
    }


def test_a_loop_item_is_marked_in_a_message_unless_content_is_shown(settings):
    item = {"user": "bob", "keys": ["hunter", "hunter22"]}
    result = {"ansible_loop_var": "it", "it": item, "msg": "bob has hunter22"}
    assert (
        results.describe("failed", task(), result)["message"] == "bob has (item:68756e7465723232)"
    )
    settings["show_content"] = True
    assert results.describe("failed", task(), result)["message"] == "bob has hunter22"


def test_a_long_text_is_cut_between_lines():
    assert text.shortened("one\nsecret", 10) == "one\nsecret"
    assert text.shortened("one\nsecret", 9) == "one\n..."
    assert text.shortened("secret", 5) == "..."


@pytest.mark.parametrize(
    ("diff", "expected"),
    [
        (None, []),
        ([{}, "text", {"before": "", "after": ""}], []),
        ({"prepared": "2 upgraded"}, [{"shape": "prepared", "text": "2 upgraded"}]),
        (
            {"before": {"path": "/b", "on": False}, "after": None},
            [
                {
                    "shape": "attributes",
                    "path": "/b",
                    "before": {"path": "/b", "on": "false"},
                    "after": {},
                }
            ],
        ),
        (
            {"src_binary": 1, "before": "old"},
            [{"shape": "opaque", "path": "/a", "binary": True, "digest": sha256("old")}],
        ),
        (
            {"dst_larger": 9, "after": "new"},
            [{"shape": "opaque", "path": "/a", "binary": False, "digest": None}],
        ),
        (
            {"before_header": "/b (content)", "before": b"old", "after": "new"},
            [
                {
                    "shape": "content",
                    "path": "/b",
                    "before": "old",
                    "after": "new",
                    "skipped_lines": 0,
                    "digest": sha256("old"),
                }
            ],
        ),
    ],
)
def test_each_form_of_diff_gets_its_shape(settings, diff, expected):
    assert diffs.describe(diff, "/a") == expected


def test_a_new_file_in_a_copied_folder_is_named_after_its_source(settings):
    entry = {"after_header": "/source/new.conf", "after": "x"}
    assert diffs.describe(entry, "/etc/app/")[0]["path"] == "/etc/app/new.conf"
    assert diffs.describe([entry, entry], "/etc/app")[0]["path"] == "/etc/app/new.conf"
    assert diffs.describe(entry, "/etc/app")[0]["path"] == "/etc/app"


def test_a_large_file_is_cut_to_the_lines_around_its_change(settings):
    before = "".join(f"line {number}\n" for number in range(50_000))
    after = before.replace("line 100\n", "edited\n")
    [diff] = diffs.describe({"before": before, "after": after}, "/a")
    assert diff["skipped_lines"] == 97
    assert diff["before"] == "".join(f"line {number}\n" for number in range(97, 105))
    assert diff["after"] == diff["before"].replace("line 100\n", "edited\n")
    assert diff["digest"] == sha256(before)

    assert diffs.describe({"before": before, "after": before.upper()}, "/a") == [
        {"shape": "opaque", "path": "/a", "binary": False, "digest": sha256(before)}
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a: one\nb: [two, {c: 0123}]\n", {"one", "two", "0123"}),
        ("a: &loop [*loop, one]\n", {"one"}),
        ("a: !unsafe '{{ one }}'\n", {"{{ one }}"}),
        ("[web]\nnode a=one b='two words' c=\"three\"\n", {"one", "two words", "three"}),
        ("just a password", set()),
        ("a: [unclosed", set()),
    ],
)
def test_the_values_of_a_vault_are_found(content, expected):
    assert set(vault.values_in(content)) == expected


def test_a_vault_is_reported_once_unless_it_is_large_and_binary(emitted):
    padding = "x" * 1024 * 1024
    for plaintext in ("key: value", "key: value", f"key: large\n#{padding}", f"\0{padding}"):
        vault._decrypt_and_report(lambda content=plaintext: [content.encode()])
    assert emitted("decrypted") == [
        {"text": "key: value", "values": ["value"]},
        {"text": f"key: large\n#{padding}", "values": ["large"]},
    ]
    assert emitted("hazard") == [{"why": "a binary vault is larger than 1 MiB"}]


def test_bytes_that_are_not_utf8_are_escaped_in_an_event(emitted):
    emit({"broken": {"error": b"caf\xe9 \xc3\xa9".decode(errors="surrogateescape")}})
    assert emitted("broken") == [{"error": "caf\\xe9 é"}]


def test_a_callback_that_raises_reports_it(emitted):
    callback.EventCallback().v2_playbook_on_stats(None)
    [broken] = emitted("broken")
    assert broken["error"].startswith("v2_playbook_on_stats: AttributeError")
    assert emitted("stats") == []


def test_only_the_users_files_are_local_inputs(emitted):
    for path in (
        "/project/site.yml",
        b"/project/roles/../site.yml",
        "/project/filter_plugins/__pycache__/own.cpython-312.pyc",
        "/project/filter_plugins/__pycache__",
        "/home/user/.ansible/tmp/ansible-tmp-1/source",
        "/proc/self/status",
        json.__file__,
        3,
    ):
        local_inputs.report("read", path)
    paths = [file["path"] for file in emitted("file")]
    assert paths == ["/project/site.yml", "/project/filter_plugins/own.py"]


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ({"ActiveState": "failed", "UnitFileState": "enabled"}, ("state", "failed", "started")),
        ({"ActiveState": "active", "UnitFileState": "disabled"}, ("enabled", "false", "true")),
    ],
)
def test_systemd_tells_how_a_service_differs_without_a_question_to_the_host(status, expected):
    arguments = {"name": "app", "state": "started", "enabled": "yes"}
    (found,) = objects.differences("service", arguments, {"status": status}, ask=pytest.fail)
    assert tuple(found.values()) == expected


def test_a_failure_names_the_service_of_a_loop_and_hides_the_rest_of_its_item(settings):
    item = {"name": "nginx", "token": "canary"}
    result = {"ansible_loop_var": "item", "item": item, "msg": "no nginx for canary"}
    service = task(action="service", args={"name": "nginx"})
    message = results.describe("failed", service, result)["message"]
    assert message == f"no nginx for (item:{b'canary'.hex()})"
