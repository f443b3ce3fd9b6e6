app_env: production
