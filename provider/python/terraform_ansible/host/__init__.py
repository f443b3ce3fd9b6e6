"""Runs on the hosts, so it must suit Python 3.7 and can import nothing from the other packages.

Each private name of Ansible's that is used here is listed in `compat`, and checked on the
controller.
"""
