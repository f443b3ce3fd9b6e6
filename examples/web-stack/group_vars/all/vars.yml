app_port: 8000
db_name: shop
db_user: shop
db_password: "{{ vault_db_password }}"
haproxy_socket: /run/haproxy/admin.sock
