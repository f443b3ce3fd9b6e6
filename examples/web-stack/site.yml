- name: Learn every host's address
  hosts: all
  gather_subset: ["!all", network]

- name: Database
  hosts: database
  gather_facts: false
  become: true
  roles: [postgresql]

# Before the app hosts, so that the balancer knows each one that asks to be taken out.
- name: Balancer
  hosts: balancer
  gather_facts: false
  become: true
  roles: [haproxy]

- name: App hosts, one at a time
  hosts: app
  serial: 1
  gather_facts: false
  become: true
  roles: [app]
