"""Lets a playbook that is given as text pass for a file in the working folder.

Nothing is written there, since a checkout can be read-only or in use by another run. Ansible is
given a path that does not exist, and opening that path opens the provider's own copy.
"""

from __future__ import annotations

import builtins
import io
import os
from collections.abc import Callable

from ansible import context
from ansible.utils.collection_loader import AnsibleCollectionConfig

from terraform_ansible.protocol.channel import settings
from terraform_ansible.seam import internals, wrapping


def install() -> None:
    copy, stand_in = context.CLIARGS["args"][0], settings()["inline_playbook"]
    assert stand_in is not None
    spellings = (stand_in, os.fsencode(stand_in))

    def on_the_copy(original: Callable[..., object], *args: object, **kwargs: object) -> object:
        path = args[0] if args else None
        if isinstance(path, (str, bytes, os.PathLike)) and os.fspath(path) in spellings:
            args = (copy, *args[1:])
        return original(*args, **kwargs)

    for owner, name in ((builtins, "open"), (io, "open"), (os, "stat")):
        wrapping.wrap_standard(owner, name, on_the_copy)
    internals.set_option("args", (stand_in,))
    AnsibleCollectionConfig.playbook_paths = [os.path.dirname(stand_in)]
