- hosts: member
  gather_facts: false
  tasks:
    - name: Install the token
      ansible.builtin.copy:
        dest: "{{ playbook_dir }}/member.token"
        content: "{{ join_token }}"
        mode: "0600"
