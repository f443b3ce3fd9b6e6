"""Gives the argument `host_vars` to the hosts of the user's own inventories, and adds no host.

Ansible loads this plugin before the rest of the provider's Python, so it imports none of that.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ansible.plugins.inventory import BaseInventoryPlugin


class InventoryModule(BaseInventoryPlugin):
    NAME = "terraform_host_vars"

    def verify_file(self, path: str) -> bool:
        return Path(path).resolve() == Path(__file__).resolve().parents[2] / "host_vars.json"

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        for name, variables in loader.load_from_file(path).items():
            # `get_host` also finds the implicit localhost, which stays out of `all`.
            host = inventory.get_host(name)
            if host is None:
                self.display.warning(
                    f"`host_vars` names `{name}`, which is in no inventory, so its variables are "
                    "not used. Check the spelling, or add the host to `hosts`."
                )
                continue
            for variable, value in variables.items():
                host.set_variable(variable, value)
