- hosts: all
  gather_facts: false
  tasks:
    - name: Create the folder
      ansible.builtin.file: {path: "{{ playbook_dir }}/host", state: directory, mode: "0755"}
    - name: Install app.conf
      ansible.builtin.template:
        src: app.conf.j2
        dest: "{{ playbook_dir }}/host/app.conf"
        mode: "0644"
