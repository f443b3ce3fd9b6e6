# HAProxy in front of app hosts that query PostgreSQL.

terraform {
  required_providers {
    ansible = { source = "osdrift/ansible" }
    docker  = { source = "kreuzwerker/docker" }
    tls     = { source = "hashicorp/tls" }
  }
}

locals {
  group_of = merge({ lb = "balancer", db = "database" }, { for name in var.app_hosts : name => "app" })
}

resource "ansible_run" "stack" {
  playbook = "${path.module}/site.yml"
  hosts = {
    for name, group in local.group_of :
    name => { container = docker_container.machine[name].id, groups = [group] }
  }
  ssh                  = { user = "ansible", private_key = tls_private_key.ansible.private_key_openssh }
  vault_password_files = [var.vault_password_file]

  brief     = true
  diff      = true
  hold      = var.hold
  on_create = var.on_create

  # A repair runs the drifted tasks, their handlers and the drain, and no other command.
  remediate = "tasks"

  # One dead app host must not block the repair of another.
  on_unreachable = "warn"

  # What no task manages stays a finding, with who did it, until it is undone or accepted.
  track        = ["packages", "users", "services", "ports"]
  on_unmanaged = "warn"
  attribution  = true

  # This command only reads, so a plan may run it.
  probes = ["postgresql : Try the app's login"]
}

output "url" {
  value = "http://127.0.0.1:${one([for port in docker_container.machine["lb"].ports : port.external if port.internal == 80])}"
}
