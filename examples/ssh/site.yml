- hosts: web
  gather_facts: false
  become: true
  tasks:
    - name: Install app.conf
      ansible.builtin.copy:
        dest: /etc/app.conf
        content: |
          environment={{ app_env }}
          managed_by=ansible
        mode: "0644"
