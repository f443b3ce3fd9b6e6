import base64
import io
import json
import zipfile

import pytest
from ansible.errors import AnsibleConnectionFailure

from terraform_ansible.record import bundle, templates, volatile
from terraform_ansible.report import hazards
from terraform_ansible.resident import payload


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, source in files.items():
            archive.writestr(name, source)
    return base64.b64encode(content.getvalue()).decode()


def payload_before_2_19(files, extra_line=""):
    return f"""def _ansiballz_main():
    {extra_line}
    ZIPDATA = {zipped(files)!r}
    runpy.run_module(mod_name='ansible.modules.ping', init_globals=None)
    ANSIBALLZ_PARAMS = '{{"data": "it\\'s"}}'
""".encode()


def payload_from_2_19(files, rlimit=0):
    return f"""def _ansiballz_main(
    zip_data): pass
_ansiballz_main(
zip_data={zipped(files)!r},
module_fqn='ansible_collections.own.tools.plugins.modules.ping',
params='{{}}',
profile='legacy',
date_time=datetime.datetime(2020, 1, 1),
extensions={{}},
secrets=frozenset({{'b', 'a'}}),
rlimit_nofile={rlimit},
)
""".encode()


def test_both_forms_of_payload_are_parsed_and_bundled(settings):
    older = payload.parse(payload_before_2_19({"a.py": "a", "shared.py": ""}))
    newer = payload.parse(payload_from_2_19({"b.py": "b", "shared.py": ""}))
    assert older.module == {
        "name": "ansible.modules.ping",
        "parameters": '{"data": "it\'s"}',
        "options": {},
        "builtin": True,
        "apt": None,
    }
    assert newer.module == {
        "name": "ansible_collections.own.tools.plugins.modules.ping",
        "parameters": "{}",
        "options": {"profile": "legacy", "extensions": {}, "secrets": ["a", "b"]},
        "builtin": False,
        "apt": None,
    }
    assert payload.parse(b"print('not a module')") is None
    bundle.add(older.code)
    bundle.add(newer.code)
    merged = zipfile.ZipFile(io.BytesIO(base64.b64decode(bundle.finish())))
    assert merged.namelist()[-3:] == ["a.py", "b.py", "shared.py"]
    assert merged.read("b.py") == b"b"
    assert b"class AnsibleModule" in merged.read("ansible/module_utils/basic.py")


def test_two_versions_of_a_file_cannot_be_bundled(settings):
    bundle.add(zipped({"a.py": "one"}))
    bundle.add(zipped({"a.py": "two"}))
    with pytest.raises(hazards.NotReplayableError, match="two versions of a.py"):
        bundle.finish()


def test_a_limit_on_open_files_cannot_be_replayed(settings):
    for limited in (payload_before_2_19({}, "setrlimit()"), payload_from_2_19({}, rlimit=64)):
        with pytest.raises(payload.UnusualPayloadError, match="RLIMIT_NOFILE"):
            payload.parse(limited)


def test_a_fault_in_recording_is_a_hazard_that_does_not_quote_the_error(emitted):
    known = hazards.NotReplayableError("a reason")
    for error in (known, known, KeyError("secret"), ValueError("secret")):
        with hazards.instead_of_errors():
            raise error
    reasons = [hazard["why"] for hazard in emitted("hazard")]
    assert reasons == ["a reason", "recording failed with KeyError", "of a ValueError"]


def test_an_error_of_ansible_is_passed_on(settings):
    with pytest.raises(AnsibleConnectionFailure), hazards.instead_of_errors():
        raise AnsibleConnectionFailure("lost")


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ('{"mtime": 1, "path": "/a"}', ["mtime"]),
        ("{'ansible_uptime_seconds': 1}", ["uptime_seconds"]),
        (json.dumps(json.dumps({"delta": 1})), ["delta"]),
        ("the size of it, and backend: 1", []),
    ],
)
def test_a_dumped_volatile_key_is_found(emitted, text, keys):
    volatile.note_dumped_keys(text)
    assert [key for event in emitted("used_keys") for key in event["keys"]] == keys


def test_arguments_that_only_look_like_volatile_keys_are_passed_over(emitted):
    arguments = {"_ansible_version": "2", "get_size": True, "line": '{"mtime": 1}'}
    templates.examine_module_parameters(json.dumps({"ANSIBLE_MODULE_ARGS": arguments}))
    assert [event["keys"] for event in emitted("used_keys")] == [["mtime"]]
