__scheduler_packages: [cronie]
scheduler_service: crond
