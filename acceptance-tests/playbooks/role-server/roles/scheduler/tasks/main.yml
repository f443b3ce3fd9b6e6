- name: Include variables for the OS
  ansible.builtin.include_vars: "{{ ansible_facts['os_family'] }}.yml"
- name: Define the packages
  ansible.builtin.set_fact:
    scheduler_packages: "{{ __scheduler_packages | list }}"
  when: scheduler_packages is not defined
- name: Include setup for the OS
  ansible.builtin.include_tasks: "setup-{{ ansible_facts['os_family'] }}.yml"
- name: Configure the scheduler
  ansible.builtin.template: {src: default.j2, dest: /etc/default/cron, mode: "0644"}
  notify: Restart the scheduler
- name: Install the jobs
  ansible.builtin.cron:
    name: "{{ item.name }}"
    hour: "{{ item.hour }}"
    minute: "{{ 59 | random(seed=inventory_hostname) }}"
    job: "{{ item.job }}"
    user: root
    cron_file: jobs
  loop: "{{ scheduler_jobs }}"
- name: Allow only root to schedule
  ansible.builtin.copy: {content: "root\n", dest: /etc/cron.allow, mode: "0644"}
- name: Run the scheduler
  ansible.builtin.service: {name: "{{ scheduler_service }}", state: started, enabled: true}
