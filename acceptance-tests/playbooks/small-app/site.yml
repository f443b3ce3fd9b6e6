# For local hosts. Its paths are relative, so that no output or state names the folder it ran in.
- hosts: all
  gather_facts: false
  roles: [app]
