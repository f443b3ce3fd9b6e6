- name: Define the site's file
  ansible.builtin.set_fact:
    web_file: "{{ site.name }}.conf"
- name: Create the site's folder
  ansible.builtin.file: {path: "/srv/www/{{ site.name }}", state: directory, owner: "{{ web_user }}", mode: "0755"}
- name: Write the site
  ansible.builtin.template: {src: site.conf.j2, dest: "{{ web_root }}/available/{{ web_file }}", mode: "0644"}
- name: Enable the site
  ansible.builtin.file: {src: "{{ web_root }}/available/{{ web_file }}", dest: "{{ web_root }}/enabled/{{ web_file }}", state: link}
