import json
import os
import time

import pytest

from terraform_ansible.host import apt_state, fingerprint
from terraform_ansible.host.modules import terraform_watch


def digests(module, result):
    return fingerprint.digests(f"ansible.modules.{module}", json.dumps(result))


def differing_keys(module, first, second):
    other = digests(module, second)
    return {key for key, digest in digests(module, first).items() if other[key] != digest}


@pytest.mark.parametrize(
    ("module", "first", "second", "keys"),
    [
        ("stat", {"stat": {"mtime": 1, "mode": 1}}, {"stat": {"mtime": 2, "mode": 1}}, {"mtime"}),
        ("stat", {"stat": {"mtime": 1, "mode": 1}}, {"stat": {"mtime": 1, "mode": 2}}, {""}),
        ("find", {"files": [{"size": 1}]}, {"files": [{"size": 2}]}, {"size"}),
        ("ping", {"mtime": 1}, {"mtime": 2}, {""}),
        ("ping", {"invocation": 1}, {"invocation": 2}, set()),
        ("setup", {"ansible_loadavg": 1}, {"ansible_loadavg": 2}, {"loadavg"}),
        ("setup", {"ansible_local": {"free": 1}}, {"ansible_local": {"free": 2}}, {""}),
        ("setup", {"ansible_interfaces": ["a", "b"]}, {"ansible_interfaces": ["b", "a"]}, set()),
        ("setup", {"ansible_dns": ["a", "b"]}, {"ansible_dns": ["b", "a"]}, {""}),
    ],
)
def test_a_change_shows_in_the_digest_of_its_part_alone(module, first, second, keys):
    assert differing_keys(module, first, second) == keys


def test_only_a_builtin_module_has_volatile_keys():
    assert list(fingerprint.digests("ansible_collections.own.stat", '{"mtime": 1}')) == [""]


def test_a_result_is_found_among_other_output():
    noisy = fingerprint.digests("ansible.modules.ping", 'Welcome {user}\n{"a": 1}\nBye')
    assert noisy == digests("ping", {"a": 1})
    assert fingerprint.digests("ansible.modules.ping", "Traceback") is None
    assert fingerprint.digests("ansible.modules.ping", '{"cut": ') is None


def test_the_state_of_apt_follows_its_files_and_the_age_of_its_lists(tmp_path, monkeypatch):
    monkeypatch.delenv("APT_CONFIG", raising=False)
    monkeypatch.setattr(apt_state, "_FILES", ())
    monkeypatch.setattr(apt_state, "_FOLDERS", (str(tmp_path),))
    monkeypatch.setattr(apt_state, "_UPDATE_STAMPS", (str(tmp_path / "stamp"),))
    assert apt_state.digest({}) is None

    (tmp_path / "stamp").touch()
    an_hour_ago = time.time() - 3600
    os.utime(tmp_path / "stamp", (an_hour_ago, an_hour_ago))
    stale = apt_state.digest({"cache_valid_time": 60})
    fresh = apt_state.digest({"cache_valid_time": 7200})
    assert stale and fresh and stale != fresh
    assert apt_state.digest({}) == stale
    assert apt_state.digest({"cache_valid_time": 3700}) is None
    assert apt_state.digest({"deb": "/a.deb"}) is None

    (tmp_path / "status").touch()
    assert apt_state.digest({}) not in (None, stale)


def test_the_state_of_apt_follows_links_and_the_running_kernel(tmp_path, monkeypatch):
    monkeypatch.delenv("APT_CONFIG", raising=False)
    monkeypatch.setattr(apt_state, "_FILES", ())
    monkeypatch.setattr(apt_state, "_FOLDERS", (str(tmp_path / "apt"),))
    monkeypatch.setattr(apt_state, "_UPDATE_STAMPS", (str(tmp_path),))
    for folder in ("apt", "pins"):
        (tmp_path / folder).mkdir()
    (tmp_path / "apt/preferences.d").symlink_to(tmp_path / "pins")
    for circle in ("one", "two"):
        (tmp_path / "pins" / circle).symlink_to(tmp_path / "apt")
    seen = [apt_state.digest({})]
    assert apt_state.digest({}) == seen[0]

    for pin in ("Pin-Priority: 1", "Pin-Priority: 1001"):
        (tmp_path / "pins/hello").write_text(pin)
        seen.append(apt_state.digest({}))
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Linux", "a", "other", "1", "x")))
    seen.append(apt_state.digest({}))
    assert None not in seen and len(set(seen)) == 4


def entries(pattern, salt="salt"):
    return terraform_watch.list_entries(str(pattern), salt)


def test_a_listing_changes_with_content_mode_and_salt_but_not_time(tmp_path):
    file = tmp_path / "a"
    file.write_text("one")
    file.chmod(0o644)
    first = entries(file)
    assert first[str(file)].startswith(f"-rw-r--r-- {os.getuid()}:")
    os.utime(file, (0, 0))
    assert entries(file) == first
    assert entries(file, salt="other") != first
    file.chmod(0o600)
    second = entries(file)
    assert second != first
    file.write_text("two")
    assert entries(file) != second


def test_only_a_link_that_is_itself_watched_is_followed(tmp_path):
    for folder in ("watched", "target"):
        (tmp_path / folder).mkdir()
    (tmp_path / "target/file").touch()
    link = tmp_path / "watched/link"
    link.symlink_to(tmp_path / "target")
    assert set(entries(link.parent)) == {str(link.parent), str(link)}
    assert set(entries(link)) == {str(link), f"{tmp_path}/target", f"{tmp_path}/target/file"}


def test_a_pattern_is_a_glob_unless_a_file_has_that_name(tmp_path):
    (tmp_path / "a").touch()
    assert list(entries(tmp_path / "[a]")) == [f"{tmp_path}/a"]
    (tmp_path / "[a]").touch()
    assert list(entries(tmp_path / "[a]")) == [f"{tmp_path}/[a]"]
    assert entries(tmp_path / "absent") == {}


def test_a_listing_with_too_many_entries_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(terraform_watch, "MOST_ENTRIES", 2)
    (tmp_path / "a").touch()
    assert len(entries(tmp_path)) == 2
    (tmp_path / "b").touch()
    with pytest.raises(OSError, match="more than 2 entries"):
        entries(tmp_path)


def test_a_path_that_passes_the_limit_for_all_paths_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(terraform_watch, "MOST_ENTRIES_IN_ALL", 3)
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "file").touch()
    paths = [str(tmp_path / name) for name in ("a", "b", "b/file")]
    first, second, third = terraform_watch.list_all(paths, "salt").values()
    assert len(first["entries"]) == 2 and len(third["entries"]) == 1
    why = "the watched paths hold more than 3 entries in all"
    assert second == {"error": f"cannot read {paths[1]}: {why}"}
