- name: Install the configuration
  template: {src: app.conf.j2, dest: "hosts/{{ inventory_hostname }}.conf"}
  notify: Reload
- name: Always changed
  debug: {}
  changed_when: true
- name: Migrate
  raw: test ! -e "hosts/{{ inventory_hostname }}.broken"
- name: Publish
  set_stats: {data: {environment: "{{ app_env }}"}, aggregate: false}
