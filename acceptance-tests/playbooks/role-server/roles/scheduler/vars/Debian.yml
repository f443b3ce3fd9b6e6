__scheduler_packages: [cron]
scheduler_service: cron
