# `make streams` records the runs of this playbook: an apply, the check after it, a check after a
# hand edit on node1, and a check and an apply in which node1 fails and node2 cannot be reached.
- hosts: all
  gather_facts: false
  vars:
    own: "{{ root }}/{{ inventory_hostname }}"
    lost: "{{ (own ~ '.unreachable') is exists }}"
    ansible_connection: "{{ 'ssh' if lost | bool else 'local' }}"
    ansible_host: 127.0.0.1
    ansible_port: 22299
  handlers:
    - {name: Reload, command: "true"}
  tasks:
    - name: Install the settings
      copy: {dest: "{{ own }}.conf", content: "environment=production\n"}
      notify: Reload
    - {name: Always changed, debug: {}, changed_when: true}
    - {name: Probe, command: "true", register: probe, changed_when: false}
    - {name: Hidden fix, command: "true", when: probe.rc != 0}
    - {name: Not for this host, command: "true", when: false, no_log: true}
    - {name: Quiet, command: "true", no_log: true}
    - block: [{name: Rescued, fail: {}}]
      rescue: [{name: Rescue, debug: {}}]
    - {name: Last, fail: {msg: It broke.}, when: (own ~ '.broken') is exists}
