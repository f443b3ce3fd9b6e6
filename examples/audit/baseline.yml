- hosts: all
  gather_facts: false
  tasks:
    - name: Keep debugging off
      ansible.builtin.lineinfile:
        path: "{{ playbook_dir }}/app.conf"
        regexp: ^debug=
        line: debug=false
