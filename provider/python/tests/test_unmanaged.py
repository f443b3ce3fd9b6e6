"""The modules behind `watch`, `track` and `attribution`."""

import errno
import os
import socket
import subprocess
import sys

import pytest

from terraform_ansible.host.modules import terraform_attribute, terraform_track, terraform_watch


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


def test_only_a_link_that_is_itself_watched_is_followed_into_a_folder(tmp_path):
    for folder in ("watched", "target"):
        (tmp_path / folder).mkdir()
    (tmp_path / "target/file").touch()
    link = tmp_path / "watched/link"
    link.symlink_to(tmp_path / "target")
    assert set(entries(link.parent)) == {str(link.parent), str(link)}
    assert entries(link.parent)[str(link)].endswith(f" unread at {tmp_path}/target")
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


@pytest.mark.parametrize("pattern", ["watched", "watched/*"])
def test_the_entry_of_a_link_follows_the_file_that_it_leads_to(tmp_path, pattern):
    (tmp_path / "watched").mkdir()
    (tmp_path / "watched/link").symlink_to("../target")
    for name, target in (("mounts", "/proc/mounts"), ("out", "/dev/stdout"), ("loop", "loop")):
        (tmp_path / "watched" / name).symlink_to(target)
    seen = [entries(tmp_path / pattern)]
    assert not any(" -> " in entry for entry in seen[0].values())
    for content in ("one", "two"):
        (tmp_path / "target").write_text(content)
        seen.append(entries(tmp_path / pattern))
    assert len({listing[f"{tmp_path}/watched/link"] for listing in seen}) == 3


def test_a_wildcard_matches_a_leading_dot(tmp_path):
    (tmp_path / ".hidden").mkdir()
    (tmp_path / ".hidden/a.conf").touch()
    assert set(entries(tmp_path / "*")) == {f"{tmp_path}/.hidden", f"{tmp_path}/.hidden/a.conf"}
    assert set(entries(tmp_path / "*/*.conf")) == {f"{tmp_path}/.hidden/a.conf"}
    assert list(entries(f"{tmp_path}/*/*/")) == []


@pytest.mark.parametrize(
    ("pattern", "marked"), [("*/.ssh/keys", "other/.ssh/keys"), ("*/.ssh/*", "other/.ssh")]
)
def test_what_a_glob_cannot_read_is_marked_and_hides_no_other_match(
    tmp_path, monkeypatch, pattern, marked
):
    for user in ("own", "other"):
        (tmp_path / user / ".ssh").mkdir(parents=True)
        (tmp_path / user / ".ssh/keys").touch()

    # Permissions would not stop a test that runs as root.
    def closed(call):
        def refuse(path):
            if "/other/" in path:
                raise PermissionError(errno.EACCES, "Permission denied", path)
            return call(path)

        return refuse

    with monkeypatch.context() as patch:
        patch.setattr(os, "lstat", closed(os.lstat))
        patch.setattr(os, "listdir", closed(os.listdir))
        listing = entries(f"{tmp_path}/{pattern}")
    assert listing.pop(f"{tmp_path}/{marked}") == "? ? unread"
    assert list(listing) == [f"{tmp_path}/own/.ssh/keys"]


def test_a_large_hidden_folder_leaves_room_for_the_other_matches(tmp_path, monkeypatch):
    monkeypatch.setattr(terraform_watch, "MOST_ENTRIES", 3)
    for name in (".cache/a", ".cache/b", "app/a"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    listing = entries(tmp_path / "*")
    assert listing.pop(f"{tmp_path}/.cache") == "? ? unread"
    assert set(listing) == {f"{tmp_path}/app", f"{tmp_path}/app/a"}


def test_the_folders_of_the_provider_and_of_ansible_are_not_listed(tmp_path):
    for folder in (".local/state", ".ansible/tmp"):
        (tmp_path / folder).mkdir(parents=True)
    before = entries(tmp_path)
    (tmp_path / ".local/state/terraform-ansible/handlers").mkdir(parents=True)
    (tmp_path / ".ansible/tmp/ansible-tmp-1").mkdir()
    assert entries(tmp_path) == before


def bound(kind):
    opened = socket.socket(socket.AF_INET, kind)
    opened.bind(("127.0.0.1", 0))
    return opened


def test_an_ephemeral_port_is_listed_if_it_stays(monkeypatch):
    with bound(socket.SOCK_STREAM) as tcp, bound(socket.SOCK_DGRAM) as udp:
        tcp.listen()
        with bound(socket.SOCK_DGRAM) as free:
            chosen = free.getsockname()[1]
        script = f"""
import socket, sys
server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
server.bind(("127.0.0.1", {chosen}))
print(flush=True)
sys.stdin.read()"""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", script], **pipes) as server:
            server.stdout.readline()
            client = bound(socket.SOCK_DGRAM)
            passing = client.getsockname()[1]
            monkeypatch.setattr(terraform_track.time, "sleep", lambda _: client.close())
            ports = terraform_track.ports()
        assert ports[f"port:tcp/{tcp.getsockname()[1]}"].endswith(" on 127.0.0.1 [drawn]")
        assert ports[f"port:udp/{udp.getsockname()[1]}"].endswith(" on 127.0.0.1 [drawn]")
        assert ports[f"port:udp/{chosen}"].endswith(" on 127.0.0.1 [chosen]")
        assert f"port:udp/{passing}" not in ports


@pytest.mark.parametrize(
    ("start", "is_attributed"),
    [
        ("     ops : TTY=pts/0 ; ", True),
        ("     ops : ", True),
        ("     ops : HOST=web1 ; TTY=pts/0 ; ", True),
        ("ops : TTY=/dev/pts/0 ; ", True),
        ("ops :  ", True),
        ("     ops : command not allowed ; TTY=pts/0 ; ", False),
    ],
)
def test_a_command_is_attributed_from_the_log_of_sudo_or_sudo_rs(monkeypatch, start, is_attributed):
    text = f"{start}PWD=/etc ; USER=root ; COMMAND=/usr/bin/touch app.conf"
    record = terraform_attribute.Record(100.5, "sudo", "", 0, "", text)
    monkeypatch.setattr(terraform_attribute, "_records", lambda: [record])
    monkeypatch.setattr(terraform_attribute, "_logins", list)
    terraform_attribute._commands.cache_clear()
    evidence = terraform_attribute.who_changed("/etc/app.conf", 100.6)
    told = [(each["user"], each["program"]) for each in evidence]
    assert told == [("ops", "touch")] * is_attributed
