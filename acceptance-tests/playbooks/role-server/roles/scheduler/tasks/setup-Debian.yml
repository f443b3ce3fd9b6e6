- name: Refresh the package cache
  ansible.builtin.apt: {update_cache: true, cache_valid_time: 86400}
- name: Install the packages
  ansible.builtin.package: {name: "{{ scheduler_packages }}", state: present}
