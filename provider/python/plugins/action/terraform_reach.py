"""The name under which Ansible finds the action that waits for a host."""

from terraform_ansible.control.reach import ReachAction


class ActionModule(ReachAction):
    pass
