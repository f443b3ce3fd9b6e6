"""Makes a full check fast: its module calls go to a Python that stays on the host, a *runner*.

Ansible still runs the playbook, makes each command line and judges each result. A call that a
runner cannot take, or does not answer, goes Ansible's own way.
"""
