# terraform apply -invoke=action.ansible_playbook.rotate

terraform {
  required_version = ">= 1.14"
  required_providers {
    ansible = { source = "osdrift/ansible" }
  }
}

variable "token" {
  type      = string
  ephemeral = true
}

action "ansible_playbook" "rotate" {
  config {
    playbook    = "${path.module}/rotate.yml"
    hosts       = { node1 = { connection = "local" } }
    secret_vars = { token = var.token }
  }
}
