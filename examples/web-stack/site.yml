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
  # The tag makes even a repair of tasks drain the host. If the app does not come back, the host stays
  # out of the balancer, and the play stops before the next one.
  pre_tasks:
    - name: Take the host out of the balancer
      tags: always
      ansible.builtin.command:
        cmd: socat - {{ haproxy_socket }}
        stdin: disable server app/{{ inventory_hostname }}
      delegate_to: "{{ groups.balancer | first }}"
      register: haproxy_reply
      # HAProxy answers only to refuse.
      failed_when: haproxy_reply.rc != 0 or haproxy_reply.stdout != ""
  roles: [app]
  post_tasks:
    - name: Wait until the app reaches the database
      tags: always
      ansible.builtin.uri:
        url: http://127.0.0.1:{{ app_port }}/
      register: app_reply
      until: app_reply is succeeded
      retries: 15
      delay: 1

    - name: Put the host back into the balancer
      tags: always
      ansible.builtin.command:
        cmd: socat - {{ haproxy_socket }}
        stdin: enable server app/{{ inventory_hostname }}
      delegate_to: "{{ groups.balancer | first }}"
      register: haproxy_reply
      failed_when: haproxy_reply.rc != 0 or haproxy_reply.stdout != ""
