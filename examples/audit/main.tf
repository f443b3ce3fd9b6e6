# Each plan warns if this machine differs from the playbook. Nothing is ever applied.

terraform {
  required_providers {
    ansible = { source = "osdrift/ansible" }
  }
}

data "ansible_query" "baseline" {
  playbook = "${path.module}/baseline.yml"
  hosts    = { node1 = { connection = "local" } }
  diff     = true
}

check "baseline" {
  assert {
    condition     = data.ansible_query.baseline.status == "in_sync"
    error_message = yamlencode(data.ansible_query.baseline.host_state)
  }
}
