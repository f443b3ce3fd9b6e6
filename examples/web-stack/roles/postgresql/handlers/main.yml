- name: Restart PostgreSQL
  ansible.builtin.systemd_service:
    name: postgresql
    state: restarted
