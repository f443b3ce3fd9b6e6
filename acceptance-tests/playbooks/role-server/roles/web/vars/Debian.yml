__web_user: www-data
web_root: /etc/web
