# Machines that you reach by SSH, as a user who may use sudo.

terraform {
  required_providers {
    ansible = { source = "osdrift/ansible" }
  }
}

variable "addresses" {
  description = "By host name."
  type        = map(string)
}

variable "user" {
  type = string
}

variable "private_key_file" {
  type = string
}

# What is set here is never stored in state.
provider "ansible" {
  ssh = { user = var.user, private_key_file = var.private_key_file }
}

resource "ansible_run" "app" {
  playbook   = "${path.module}/site.yml"
  hosts      = { for name, address in var.addresses : name => { address = address, groups = ["web"] } }
  extra_vars = { app_env = "production" }
  diff       = true
  brief      = true
  watch      = ["/etc/ssh/sshd_config.d"]
}
