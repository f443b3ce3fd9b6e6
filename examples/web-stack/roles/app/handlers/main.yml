# These run in this order. If the app does not come back, it stays out of the balancer, and the
# deploy stops before the next host.

- name: Take the host out of the balancer
  listen: Roll the app
  ansible.builtin.command:
    cmd: socat - {{ haproxy_socket }}
    stdin: disable server app/{{ inventory_hostname }}
  delegate_to: "{{ groups.balancer | first }}"
  register: app_haproxy_reply
  # HAProxy answers only to refuse.
  failed_when: app_haproxy_reply.rc != 0 or app_haproxy_reply.stdout != ""

- name: Restart the app
  listen: Roll the app
  ansible.builtin.systemd_service:
    name: app
    state: restarted
    daemon_reload: true

- name: Wait until the app reaches the database
  listen: Roll the app
  ansible.builtin.uri:
    url: http://127.0.0.1:{{ app_port }}/
  register: app_reply
  until: app_reply is succeeded
  retries: 15
  delay: 1

- name: Put the host back into the balancer
  listen: Roll the app
  ansible.builtin.command:
    cmd: socat - {{ haproxy_socket }}
    stdin: enable server app/{{ inventory_hostname }}
  delegate_to: "{{ groups.balancer | first }}"
  register: app_haproxy_reply
  failed_when: app_haproxy_reply.rc != 0 or app_haproxy_reply.stdout != ""
