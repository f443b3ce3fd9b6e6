"""The name under which Ansible finds the callback, which runs beside any that the user has."""

from terraform_ansible.report.callback import EventCallback


class CallbackModule(EventCallback):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "terraform_events"
    CALLBACK_NEEDS_ENABLED = False
