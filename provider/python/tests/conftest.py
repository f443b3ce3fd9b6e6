import json
import os
import sys

# Bytecode beside the source would make cargo build the provider again.
sys.dont_write_bytecode = True

import pytest  # noqa: E402
from runs import default_settings, read_events  # noqa: E402

from terraform_ansible.protocol import channel  # noqa: E402
from terraform_ansible.record import volatile  # noqa: E402
from terraform_ansible.report import hazards  # noqa: E402


@pytest.fixture
def settings(tmp_path_factory, monkeypatch):
    """The settings of a run inside the test's own process. A test may change them."""
    folder = tmp_path_factory.mktemp("run")
    (folder / "events").touch()
    (folder / "settings.json").write_text(json.dumps(default_settings(folder)))
    monkeypatch.setattr(channel, "RUN_FOLDER", folder)
    monkeypatch.setattr(hazards, "_reported", set())
    monkeypatch.setattr(volatile, "_reported", set())
    yield channel.settings()
    os.close(channel._events_file())
    channel._events_file.cache_clear()
    channel.settings.cache_clear()


@pytest.fixture
def emitted(settings):
    """Gives the fields of each event of some name that was emitted so far."""
    return lambda name: [event[name] for event in read_events(settings["events"]) if name in event]
