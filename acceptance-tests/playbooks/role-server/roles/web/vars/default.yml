__web_user: web
web_root: /usr/local/etc/web
