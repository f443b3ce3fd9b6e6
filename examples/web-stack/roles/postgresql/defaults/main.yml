postgresql_config_dir: /etc/postgresql/15/main
