"""Holds the objects of Ansible's that many hooks need and are not given. The callback sets them."""

from __future__ import annotations

from terraform_ansible.seam import views

# The inventory. The attribute does not exist until just before the moment `playbook_loaded`.
inventory: views.Inventory

# The user's latest play. The attribute does not exist until the first one starts.
play: views.Play
