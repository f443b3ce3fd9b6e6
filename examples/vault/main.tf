# The password of this example's vault is `example`.

terraform {
  required_version = ">= 1.10"
  required_providers {
    ansible = { source = "osdrift/ansible" }
  }
}

variable "vault_password" {
  type      = string
  ephemeral = true
}

# A provider block cannot depend on what it opens itself, so a second one does the opening.
provider "ansible" {
  alias = "vault"
}

ephemeral "ansible_vault" "secrets" {
  provider        = ansible.vault
  file            = "${path.module}/secrets.yml"
  vault_passwords = { default = var.vault_password }
}

provider "ansible" {
  secret_vars = { api_key = ephemeral.ansible_vault.secrets.values.api_key }
}

resource "ansible_run" "app" {
  playbook = "${path.module}/site.yml"
  hosts    = { node1 = { connection = "local" } }
}
