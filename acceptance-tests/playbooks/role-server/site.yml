# Built as public roles are. It edits system files: run it on throwaway hosts only.
- name: Web server with scheduled jobs
  hosts: all
  become: true
  roles: [scheduler, web]
