//! Generated playbooks, with a real run of plain Ansible for an oracle.
