- name: Install the packages
  ansible.builtin.dnf: {name: "{{ scheduler_packages }}", state: present}
