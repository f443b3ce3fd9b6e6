# The host is this machine, and its one managed file is in the folder `host`.

terraform {
  required_providers {
    ansible = { source = "osdrift/ansible" }
  }
}

resource "ansible_run" "app" {
  playbook   = "${path.module}/site.yml"
  hosts      = { node1 = { connection = "local" } }
  extra_vars = { app_env = "production" }
  diff       = true
  brief      = true
}
