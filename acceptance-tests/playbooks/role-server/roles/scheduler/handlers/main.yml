- name: Restart the scheduler
  ansible.builtin.service: {name: "{{ scheduler_service }}", state: restarted}
