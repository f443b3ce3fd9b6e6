#!/usr/bin/python
"""Returns what this process has got from its login and from the start of its Python."""

import grp
import locale
import os
import resource
import socket
import sys
import time
import traceback

from ansible.module_utils.basic import AnsibleModule

# Many modules keep the reason that an optional library is missing in this way.
missing = None
try:
    import no_such_library  # noqa: F401
except ImportError:
    missing = traceback.format_exc().splitlines()[-1]

module = AnsibleModule({}, supports_check_mode=True)
try:
    socket.getaddrinfo("localhost", 0)
    resolves = True
except OSError:
    resolves = False
module.exit_json(
    groups=sorted(grp.getgrgid(group).gr_name for group in os.getgroups()),
    most_files=resource.getrlimit(resource.RLIMIT_NOFILE)[0],
    language=locale.setlocale(locale.LC_CTYPE),
    zone=time.tzname[0],
    resolves=resolves,
    missing=missing,
    new_package=hasattr(sys, "has_new_package"),
    new_python=os.environ.get("NEW_PYTHON"),
    umask_of_sudo=os.umask(0),
)
