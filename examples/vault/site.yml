- hosts: all
  gather_facts: false
  tasks:
    - name: Install the key
      ansible.builtin.copy:
        dest: "{{ playbook_dir }}/api.key"
        content: "{{ api_key }}"
        mode: "0600"
