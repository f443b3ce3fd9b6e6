"""The launcher, which does on a worker or in a container what the provider does on its own machine.

It takes one job, carries it out, and leaves nothing behind. It runs on that machine's `python3`,
from 3.9 on, and imports nothing of Ansible's. `job` is its contract with the provider.
"""
