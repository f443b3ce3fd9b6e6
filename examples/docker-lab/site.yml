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
    - name: List the peers
      ansible.builtin.copy:
        dest: /etc/peers
        content: |
          {% for peer in groups.web | sort if peer != inventory_hostname %}
          {{ hostvars[peer].container_address }} {{ peer }}
          {% endfor %}
        mode: "0644"
