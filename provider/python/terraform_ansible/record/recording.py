"""Starts and ends a recording. The parts are installed together, since none is sound alone."""

from __future__ import annotations

import sys

import ansible.release
import jinja2

from terraform_ansible.protocol.channel import emit
from terraform_ansible.record import (
    bundle,
    calls,
    early_plugins,
    environment,
    known_plugins,
    places,
    plugin_calls,
    templates,
    unread_results,
    users_plugins,
)
from terraform_ansible.report import hazards
from terraform_ansible.seam import moments
from terraform_ansible.seam.names import USED_BY_RUNNERS

RELIES_ON = USED_BY_RUNNERS


def install() -> None:
    places.install()
    known_plugins.install()
    plugin_calls.install()
    environment.install()
    templates.install()
    calls.install()
    unread_results.install()
    users_plugins.install()
    early_plugins.install()
    moments.before_stats.add(_finish)


def _finish() -> None:
    with hazards.instead_of_errors():
        files = [ansible.release.__file__, jinja2.__file__]
        emit({"recorded": {"bundle": bundle.finish(), "program": sys.argv[0], "files": files}})
