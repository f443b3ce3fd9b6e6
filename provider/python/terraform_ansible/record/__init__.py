"""Records a check, so that the provider can later replay its calls without Ansible.

A replay is sound only if nothing else went into the check's verdict. So whatever is not known to be
safe is reported as a hazard, and the provider leaves that host to Ansible.
"""
