- name: Install PostgreSQL
  ansible.builtin.apt:
    name: postgresql

- name: Listen on the network
  ansible.builtin.copy:
    dest: "{{ postgresql_config_dir }}/conf.d/listen.conf"
    content: "listen_addresses = '*'\n"
    mode: "0644"
  notify: Restart PostgreSQL

- name: Let the app in
  ansible.builtin.lineinfile:
    path: "{{ postgresql_config_dir }}/pg_hba.conf"
    regexp: '^host {{ db_name }} '
    line: host {{ db_name }} {{ db_user }} samenet scram-sha-256
  notify: Restart PostgreSQL

- name: Start PostgreSQL
  ansible.builtin.systemd_service:
    name: postgresql
    state: started
    enabled: true

# The password goes through stdin, since a task's `environment` would show in `ps`.
- name: Try the app's login
  ansible.builtin.command:
    cmd: psql --host 127.0.0.1 --username {{ db_user }} --password --command "" {{ db_name }}
    stdin: "{{ db_password }}"
  register: postgresql_login
  changed_when: false
  failed_when: false

- name: Set up the app's database and login
  ansible.builtin.command:
    cmd: runuser -u postgres -- psql --set ON_ERROR_STOP=1
    stdin: "{{ lookup('ansible.builtin.template', 'app.sql.j2') }}"
  when: postgresql_login.rc != 0
  changed_when: true
