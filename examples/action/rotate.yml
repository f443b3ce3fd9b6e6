- hosts: all
  gather_facts: false
  tasks:
    - name: Write the token
      ansible.builtin.copy: {content: "{{ token }}", dest: "{{ playbook_dir }}/token", mode: "0600"}
