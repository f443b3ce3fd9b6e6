- name: Install the database driver
  ansible.builtin.apt:
    name: python3-psycopg2

- name: Install the app
  ansible.builtin.copy:
    src: app.py
    dest: /usr/local/bin/app
    mode: "0755"
  notify: Restart the app

- name: Configure the app
  ansible.builtin.template:
    src: app.env.j2
    dest: /etc/app.env
    mode: "0644"
  notify: Restart the app

- name: Store the database password
  ansible.builtin.copy:
    content: "PGPASSWORD={{ db_password | quote }}\n"
    dest: /etc/app.secret.env
    mode: "0600"
  notify: Restart the app

- name: Install the app's unit
  ansible.builtin.copy:
    src: app.service
    dest: /etc/systemd/system/app.service
    mode: "0644"
  notify: Restart the app

- name: Start the app
  ansible.builtin.systemd_service:
    name: app
    state: started
    enabled: true

# This command runs in every deploy. A repair of tasks leaves it out.
- name: Log the deploy
  ansible.builtin.command: logger -t deploy The app is deployed
