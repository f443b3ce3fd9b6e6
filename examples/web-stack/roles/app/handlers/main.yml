- name: Restart the app
  ansible.builtin.systemd_service:
    name: app
    state: restarted
    daemon_reload: true
