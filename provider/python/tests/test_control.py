import shlex

import pytest

from terraform_ansible.control import output, reach, side_connections, ssh

LOOP_RESULT = {
    "ansible_loop_var": "item",
    "item": "hunter2",
    "cmd": "login hunter2",
    "stdout": "hello hunter2",
    "stdout_lines": ["hello hunter2"],
    "invocation": {"module_args": "hunter2"},
    "content": "hunter2",
    "rc": 1,
}


def test_printed_results_lose_diffs_contents_and_loop_items(settings):
    result = {"diff": "hunter2", "results": [LOOP_RESULT | {"diff": "hunter2"}, "text"]}
    kept = {"ansible_loop_var": "item", "stdout": "(hidden)", "rc": 1}
    assert output.censored(result) == {"results": [kept, "text"]}
    assert result["results"][0]["item"] == "hunter2"


def test_with_content_shown_printed_results_lose_only_diffs(settings):
    settings["show_content"] = True
    assert output.censored(LOOP_RESULT | {"diff": "old secret"}) == LOOP_RESULT


class Connection:
    """It has the options of Ansible's `ssh` connection, as the user set them."""

    transport = "ssh"

    def __init__(self, **options):
        self.options = {"ssh_args": None, "ssh_common_args": None, "password": None} | options
        self.has_option = self.options.__contains__
        self.get_option = self.options.get
        self.set_option = self.options.__setitem__
        self.exec_command = print


def arguments_for(host, connection):
    ssh.set_options(connection, None, {"inventory_hostname": host})
    return shlex.split(f"{connection.options['ssh_args']} {connection.options['ssh_common_args']}")


@pytest.fixture
def ssh_settings(settings):
    settings["ssh"].update(
        hosts={"web": ["pinned; $(key)"]},
        other_hosts=["unpinned"],
        password=["askpass"],
        first=["first"],
        last=["last"],
    )


def test_our_options_go_around_the_users(ssh_settings):
    arguments = arguments_for("web", Connection(ssh_args="own", ssh_common_args="common"))
    assert arguments.pop(2).startswith("ControlPath=/sockets/")
    assert arguments == ["pinned; $(key)", "-o", "askpass", "first", "own", "common", "last"]


def test_no_two_hosts_share_a_master(ssh_settings):
    assert arguments_for("a", Connection())[2] != arguments_for("b", Connection())[2]


def test_a_user_can_do_without_masters_and_with_a_password_of_their_own(ssh_settings):
    connection = Connection(ssh_common_args="-oControlPath=none", password="own")
    assert arguments_for("db", connection) == [
        "unpinned",
        "-o",
        "ControlPath=none",
        "first",
        "-oControlPath=none",
        "last",
    ]


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("-S /shared -C", ["-C"]),
        ("-CS/shared -o SendEnv=-S", ["-C", "-o", "SendEnv=-S"]),
        ("-i -Skey -F own.cfg", ["-i", "-Skey", "-F", "own.cfg"]),
    ],
)
def test_the_users_control_socket_is_dropped(ssh_settings, given, kept):
    arguments = arguments_for("web", Connection(ssh_args=given, ssh_extra_args="-S /shared"))
    assert arguments[2].startswith("ControlPath=/sockets/")
    assert arguments[5:-1] == kept


def test_the_users_config_file_goes_inside_the_one_for_jump_hosts(ssh_settings, settings, tmp_path):
    (tmp_path / "jump").write_text("Pinned yes\nInclude a\nMatch all\nInclude b\nDefault 1\n")
    (tmp_path / "own").write_text("Host gate")
    settings["ssh"]["jump_config"] = str(tmp_path / "jump")

    assert arguments_for("web", Connection())[-3:] == ["-F", str(tmp_path / "jump"), "last"]
    arguments = arguments_for("web", Connection(ssh_common_args=f"-F {tmp_path}/own"))
    assert arguments.count("-F") == 1
    with open(arguments[arguments.index("-F") + 1]) as used:
        assert used.read() == "Pinned yes\nHost gate\nDefault 1\n"


def test_a_folder_too_long_for_a_socket_means_no_masters(ssh_settings, settings):
    settings["ssh"]["sockets"] = "/long" * 10
    assert arguments_for("web", Connection())[2] == "ControlPath=none"


@pytest.mark.parametrize(
    ("path", "machine"),
    [
        ("ops@web:/srv", "web"),
        ("web:a@b:c", "web"),
        ("[ops@::1]:/srv", "::1"),
        ("/srv/a:b", None),
        ("rsync://web/srv", None),
    ],
)
def test_the_machine_in_a_path_of_rsync(path, machine):
    assert side_connections.remote_machine(path) == machine


def test_other_connections_are_left_alone(ssh_settings):
    connection = Connection(ssh_args="own", ssh_common_args="")
    connection.transport = "paramiko"
    assert arguments_for("web", connection) == ["own"]


@pytest.mark.parametrize(
    ("command_lines", "route"),
    [
        ([], None),
        ([["ssh", "old", reach.PROBE], ["ssh", "web", reach.PROBE], ["ssh", "-O"]], ["ssh", "web"]),
        ([["sshpass", "-d9", "ssh", "web", reach.PROBE]], ["ssh", "web"]),
        ([["sshpass", "-d9", "-P", "word", "ssh", "web", reach.PROBE]], ["ssh", "web"]),
    ],
)
def test_the_route_is_the_probes_command_line(command_lines, route):
    assert reach.route_of_probe(command_lines) == route
