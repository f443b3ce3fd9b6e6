"""Waiting and logging in, with the real connection plugins against servers on loopback."""

import base64
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import runs

from terraform_ansible.control import login_errors
from terraform_ansible.control.refusals import Login, reconsider

TOOLS = runs.SOURCE.parents[1] / ".tools"

ENVIRONMENT = {
    "PYTHONPATH": str(TOOLS / "windows-clients"),
    "ANSIBLE_COLLECTIONS_PATH": str(TOOLS / "collections"),
}


def apply(root, hosts, tasks, seconds=600, environment=None, password=None, **settings):
    """Runs `tasks` after a wait of `seconds`. `password` stands for `ssh.password`."""
    ssh = runs.default_settings(root)["ssh"]
    if password:
        (root / "password").write_text(password)
        ssh["password_environment"] = {"TERRAFORM_ANSIBLE_ASKPASS": str(root / "password")}
    settings = {"ssh": ssh, "run": runs.apply_kind(new_seconds=seconds)} | settings
    runs.lay_out(root, [runs.play("all", tasks)], {"all": {"hosts": hosts}}, **settings)
    return runs.finish(root, runs.start(root, environment=ENVIRONMENT | (environment or {})))


def messages(run):
    return [step.get("message", "") for result in run.all("result") for step in result["steps"]]


class Windows(ThreadingHTTPServer):
    """It refuses every login, once it has dropped `boot_requests` requests as if booting."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Refusal)
        self.boot_requests = 0
        self.logins = []

    def host(self, connection, **variables):
        return {
            "ansible_connection": connection,
            "ansible_host": "127.0.0.1",
            "ansible_port": self.server_port,
            "ansible_user": "admin",
            "ansible_winrm_scheme": "http",
            "ansible_psrp_protocol": "http",
            "ansible_psrp_auth": "basic",
            "ansible_psrp_message_encryption": "never",
        } | variables


class Refusal(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.boot_requests:
            self.server.boot_requests -= 1
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        credentials = self.headers["Authorization"].removeprefix("Basic ")
        self.server.logins.append(base64.b64decode(credentials).decode())
        self.send_response(401)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def windows():
    """Gives a function that starts a server."""
    servers = []

    def start():
        servers.append(Windows())
        threading.Thread(target=servers[-1].serve_forever, args=[0.05]).start()
        return servers[-1]

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


PERSISTENT_TASKS = [
    {"raw": "hostname", "loop": [1, 2], "ignore_unreachable": True},
    {"wait_for_connection": {}, "ignore_errors": True},
    {"raw": "hostname"},
]


def test_a_booting_windows_host_is_waited_for_and_gets_a_wrong_password_once(tmp_path, windows):
    winrm, psrp = windows(), windows()
    winrm.boot_requests = psrp.boot_requests = 3
    hosts = {"a": winrm.host("winrm"), "b": psrp.host("psrp", ansible_password="its own")}
    run = apply(tmp_path, hosts, PERSISTENT_TASKS, password="{{ wrong }}")

    assert (winrm.logins, psrp.logins) == (["admin:{{ wrong }}"], ["admin:its own"]), run.output
    assert {"host": "b"} in run.all("waiting")
    assert len(messages(run)) == 8
    assert all("The password was refused: " in message for message in messages(run))


def test_a_domains_account_is_tried_on_two_hosts_at_most(tmp_path, windows):
    servers = [windows() for _ in range(5)]
    login = {"ansible_user": "CORP\\admin", "ansible_password": "wrong"}
    hosts = {f"h{number}": server.host("winrm", **login) for number, server in enumerate(servers)}
    run = apply(tmp_path, hosts, [{"raw": "hostname"}], run=runs.check_kind())

    assert sum(len(server.logins) for server in servers) == 2
    assert ["The password was refused" in message for message in messages(run)] == [True] * 5


def test_a_password_that_one_machine_accepts_is_right_for_its_domain(settings):
    first, second, third = (Login("winrm", name, "ops@corp", "pw") for name in "abc")
    for login in (first, second):
        with login.attempt(PermissionError, proves_password=False):
            login.note_refusal(login.machine, "refused")
    assert third.objection() == "refused"
    assert Login("winrm", "c", ".\\ops", "pw").objection() is None
    with pytest.raises(PermissionError), third.attempt(PermissionError, proves_password=True):
        pytest.fail("the password was sent")
    reconsider("b")
    with second.attempt(PermissionError, proves_password=True):
        pass
    assert (first.objection(), third.objection()) == ("refused", None)


def test_no_playbook_gets_a_password_refused_more_than_three_times(settings):
    login = Login("ssh", "web 22", "ops", "pw")
    objections = []
    for _ in range(3):
        with login.attempt(PermissionError, proves_password=False):
            login.note_refusal("web", "refused")
        reconsider("db")
        assert login.objection() == "refused"
        reconsider("web")
        objections.append(login.objection())
    assert objections == [None, None, "refused"]


def ssh_host(root, script, **variables):
    """Its `ssh` connects nowhere. It counts logins, and runs the command here after `script`."""
    ssh = root / "ssh"
    ssh.write_text(
        f"#!/bin/sh\ncd {root}; echo >>logins\n"
        'refuse() { echo "ops@web: Permission denied ($1)." >&2; exit 255; }\n'
        f'{script}\nfor last; do :; done\nexec sh -c "$last"\n'
    )
    ssh.chmod(0o755)
    return {"web": {"ansible_ssh_executable": str(ssh)} | variables}


def ssh_logins(root):
    return len((root / "logins").read_text())


def test_ansibles_own_retries_do_not_repeat_a_refused_password(tmp_path):
    hosts = ssh_host(tmp_path, "refuse publickey,password", ansible_ssh_retries=3)
    run = apply(tmp_path, hosts, PERSISTENT_TASKS, password="wrong")
    assert ssh_logins(tmp_path) == 1
    assert "The password was refused: Failed to connect" in messages(run)[-1]


SUDO = """#!/bin/sh
while [ "$1" != -p ]; do shift; done
printf %s "$2" >&2; read -r password; echo "$password" >>"$0.passwords"
printf 'Sorry, try again.\\n%s' "$2" >&2; read -r password
"""


def test_a_wrong_password_for_become_is_sent_once(tmp_path):
    (tmp_path / "sudo").write_text(SUDO)
    (tmp_path / "sudo").chmod(0o755)
    become = {"ansible_become_exe": f"{tmp_path}/sudo", "ansible_become_password": "wrong"}
    hosts = ssh_host(tmp_path, "", ansible_ssh_retries=2, ansible_user="ops", **become)
    loop = {"raw": "id", "become": True, "loop": [1, 2], "ignore_errors": True}
    run = apply(tmp_path, hosts, [loop, {"raw": "id"}, loop])

    assert (tmp_path / "sudo.passwords").read_text() == "wrong\n", run.output
    assert [result["status"] for result in run.all("result")] == ["failed", "changed", "failed"]
    assert messages(run)[-1].removeprefix("Task failed: ") == "Incorrect sudo password"


def test_a_playbook_can_set_up_the_login_that_was_refused(tmp_path):
    hosts = ssh_host(tmp_path, "[ -e account ] || refuse password")
    tasks = [{"raw": f"touch {tmp_path}/account", "delegate_to": "localhost"}, {"raw": "true"}]
    run = apply(tmp_path, hosts, tasks, password="right")
    assert run.exit_code == 0, run.output


def test_a_host_that_takes_no_password_is_waited_for_until_it_has_the_key(tmp_path):
    hosts = ssh_host(tmp_path, "[ $(wc -l <logins) -gt 2 ] || refuse publickey")
    run = apply(tmp_path, hosts, [{"raw": "true"}], password="never sent")
    assert run.exit_code == 0, run.output
    assert len(run.all("waiting")) == 2


OWN_PLUGIN = '''
DOCUMENTATION = """
name: own
options:
  api_password: {vars: [{name: ansible_password}]}
"""
from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.connection import ConnectionBase

class Connection(ConnectionBase):
    transport = "own"
    _connect = put_file = fetch_file = close = lambda *_: None

    def exec_command(self, cmd, in_data=None, sudoable=True):
        raise AnsibleConnectionFailure("Zugang verweigert")
'''


def test_an_unknown_error_of_a_plugin_with_a_password_is_not_waited_out(tmp_path):
    (tmp_path / "own.py").write_text(OWN_PLUGIN)
    hosts = {"box": {"ansible_connection": "own", "ansible_password": "wrong"}}
    environment = {"ANSIBLE_CONNECTION_PLUGINS": str(tmp_path)}
    run = apply(tmp_path, hosts, [{"raw": "true"}], environment=environment)
    assert run.all("waiting") == []
    assert "Zugang verweigert" in messages(run)[0]


@pytest.mark.parametrize(
    ("message", "is_openssh", "is_refusal"),
    [
        ("ssl: the specified credentials were rejected by the server", False, True),
        (
            "kerberos: Connection refused, ntlm: the specified credentials were rejected",
            False,
            True,
        ),
        ("Kerberos auth failure for principal a@B: kinit: Password incorrect", False, True),
        ("Kerberos auth failure for principal a@B: kinit: Cannot contact any KDC", False, False),
        ("ssl: HTTPSConnectionPool(host='a', port=5401): Connection refused", False, False),
        ("Unauthorized access is denied.\nConnection closed by 127.0.0.1", True, False),
        ("Invalid/incorrect password: Permission denied, please try again.", True, True),
    ],
)
def test_a_refusal_is_told_by_each_plugins_words(message, is_openssh, is_refusal):
    assert login_errors.is_refusal(message, is_openssh) == is_refusal


# This is the real plugin. In place of AWS it has an agent that registers at the third request.
SSM = """
import os, types
from ansible_collections.community.aws.plugins.connection import aws_ssm

DOCUMENTATION = aws_ssm.DOCUMENTATION.split("extends_documentation_fragment")[0]
aws_ssm.HAS_BOTO3 = True

class Client:
    meta = types.SimpleNamespace(endpoint_url="none")

    def start_session(self, **_):
        with open("sessions", "a") as log:
            log.write("+")
        if os.path.getsize("sessions") < 3:
            raise RuntimeError("An error occurred (TargetNotConnected) when calling StartSession")
        return {"SessionId": "one"}

    def terminate_session(self, **_):
        with open("sessions", "a") as log:
            log.write("-")

class Connection(aws_ssm.Connection):
    def _init_clients(self):
        self._client = Client()
"""

SESSION_MANAGER = f"""#!{sys.executable}
import pty
print("Starting session with SessionId: one", flush=True)
pty.spawn(["/bin/sh"])
"""

# The agent of this machine starts at the second command.
INCUS = """#!/bin/sh
[ -e "$0.started" ] || {
  touch "$0.started"; echo "Error: VM agent isn't currently running" >&2; exit 1
}
while [ "$1" != -- ]; do shift; done; shift
printf 'Welcome'; exec "$@"
"""


def test_hosts_of_ssm_incus_and_lxd_are_waited_for_and_locked(tmp_path):
    programs, claims = tmp_path / "bin", tmp_path / "claims"
    programs.mkdir()
    claims.mkdir()
    for name, text in {"incus": INCUS, "lxc": INCUS, "session-manager": SESSION_MANAGER}.items():
        (programs / name).write_text(text)
        (programs / name).chmod(0o755)
    (programs / "ssm.py").write_text(SSM)
    hosts = {
        "incus": {"ansible_connection": "community.general.incus"},
        "lxd": {"ansible_connection": "community.general.lxd"},
        "ssm": {
            "ansible_connection": "ssm",
            "ansible_aws_ssm_plugin": f"{programs}/session-manager",
            "ansible_aws_ssm_retries": 0,
        },
    }
    lock = {"token": "ours", "holder": "it's 100% \\us!", "patience_milliseconds": 0}
    lock |= {"resumes": False, "keeps_on_success": False, "keeps_on_failure": False}
    runs.lay_out(
        tmp_path,
        [runs.play("all", [{"raw": f"cat {claims}/* >{tmp_path}/seen", "run_once": True}])],
        {"all": {"hosts": hosts}},
        run=runs.apply_kind(lock=lock | {"only_hosts": None}, new_seconds=60),
    )
    script = tmp_path / "run/terraform_ansible/control/lock_script.py"
    script.write_text(script.read_text().replace("=/tmp/.terraform-ansible-", f"={claims}/"))
    environment = {"PATH": f"{programs}:/usr/bin:/bin", "ANSIBLE_CONNECTION_PLUGINS": str(programs)}
    run = runs.finish(tmp_path, runs.start(tmp_path, environment=ENVIRONMENT | environment))

    assert run.exit_code == 0, run.output
    assert {event["host"] for event in run.all("waiting")} == set(hosts)
    assert run.all("lock")[1] == {"step": "claimed", "locked": list(hosts), "unlocked": {}}
    assert (tmp_path / "seen").read_text().count(lock["holder"]) == 3
    assert list(claims.iterdir()) == []
    sessions = (tmp_path / "project/sessions").read_text()
    assert sessions.count("+") - 2 == sessions.count("-")


def test_the_route_of_a_relay_that_has_ended_fails_like_ssh(tmp_path):
    route = [sys.executable, runs.SOURCE / "plugins/relay_client.py", tmp_path / "gone"]
    process = subprocess.run([*route, "true"], input=b"", capture_output=True)
    assert process.returncode == 255
    assert b"The connection to the host has ended" in process.stderr


def test_the_lock_is_not_renewed_with_a_password_that_has_become_wrong(tmp_path):
    hosts = ssh_host(tmp_path, "[ ! -e rotated ] || { echo >>refusals; refuse password; }")
    ssh = runs.default_settings(tmp_path)["ssh"] | {"password": ["PasswordAuthentication=yes"]}
    lock = {"token": "ours", "holder": "us", "patience_milliseconds": 0, "only_hosts": None}
    lock |= {"resumes": False, "keeps_on_success": False, "keeps_on_failure": False}
    wait = "touch rotated; while [ ! -e refusals ]; do sleep 0.1; done; sleep 1"
    plays = [runs.play("all", [{"raw": wait}])]
    runs.lay_out(tmp_path, plays, {"all": {"hosts": hosts}}, ssh=ssh, run=runs.check_kind(lock))
    control = tmp_path / "run/terraform_ansible/control"
    for name, old, new in [
        ("lock_script.py", "=/tmp/.terraform-ansible-", f"={tmp_path}/"),
        ("lock_keeper.py", "time.monotonic() + _RENEWAL_SECONDS", "time.monotonic() + 0.2"),
    ]:
        (control / name).write_text((control / name).read_text().replace(old, new))
    run = runs.finish(tmp_path, runs.start(tmp_path))

    assert (tmp_path / "refusals").read_text() == "\n"
    assert {"step": "claimed", "locked": [], "unlocked": {"web": "silent"}} in run.all("lock")
