- name: Include variables for the OS
  ansible.builtin.include_vars: "{{ lookup('ansible.builtin.first_found', choices) }}"
  vars:
    choices:
      files: ["{{ ansible_facts['distribution'] }}.yml", default.yml]
      paths: [vars]
- name: Define the user
  ansible.builtin.set_fact:
    web_user: "{{ web_user | default(__web_user) }}"
- name: Read the version of the runtime
  ansible.builtin.command: python3 --version
  register: web_runtime
  changed_when: false
  check_mode: false
- name: Define the version
  ansible.builtin.set_fact:
    web_version: "{{ web_runtime.stdout | regex_search('[0-9]+[.][0-9]+') }}"
- name: Require a supported version
  ansible.builtin.assert: {that: "web_version is version('3.7', '>=')", quiet: true}
- name: Create the folders
  ansible.builtin.file: {path: "{{ web_root }}/{{ item }}", state: directory, mode: "0755"}
  loop: [available, enabled]
- name: Write the main configuration
  ansible.builtin.template: {src: web.conf.j2, dest: "{{ web_root }}/web.conf", mode: "0644"}
- name: Look for the default site
  ansible.builtin.stat: {path: "{{ web_root }}/enabled/default"}
  register: web_default
- name: Remove the default site
  ansible.builtin.file: {path: "{{ web_root }}/enabled/default", state: absent}
  when: web_default.stat.exists
- name: Include the sites
  ansible.builtin.include_tasks: site.yml
  loop: "{{ web_sites }}"
  loop_control: {loop_var: site}
