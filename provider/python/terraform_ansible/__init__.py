"""The provider's side inside `ansible-playbook`, and on the hosts.

It does five jobs, each in a package of its own:

- `report` tells the provider what happens, after censoring it and capping its size.
- `control` changes what Ansible does: it selects and locks hosts, adds SSH options and plays,
  refuses prompts and censors Ansible's own output.
- `record` writes a check down for the fast check, and judges which parts cannot be replayed.
- `host` runs on the hosts, where it lists what is watched or tracked, and replays recorded calls.
- `remote` starts and supervises Ansible on a worker or in a container.

`startup` installs the first three. `protocol` is the contract with the provider, and `compat` holds
every private name of Ansible's. The verdict on a host is the provider's, and is not made here.
"""
