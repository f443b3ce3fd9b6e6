app_greeting: Hello
app_db_host: "{{ hostvars[groups.database | first].ansible_facts.default_ipv4.address }}"
