# A token goes from one host to another, and is in neither the state nor a saved plan.

terraform {
  required_version = ">= 1.10"
  required_providers {
    ansible = { source = "osdrift/ansible" }
  }
}

provider "ansible" {
  alias = "reader"
}

ephemeral "ansible_query" "leader" {
  provider = ansible.reader
  hosts    = { leader = { connection = "local" } }

  playbook_content = <<-YAML
    - hosts: leader
      gather_facts: false
      tasks:
        - name: Read the token
          ansible.builtin.command: cat {{ playbook_dir }}/leader.token
          register: token
          changed_when: false
          check_mode: false
        - ansible.builtin.set_stats:
            data: { token: "{{ token.stdout }}" }
  YAML
}

provider "ansible" {
  secret_vars = { join_token = ephemeral.ansible_query.leader.outputs.token }
}

resource "ansible_run" "member" {
  playbook = "${path.module}/join.yml"
  hosts    = { member = { connection = "local" } }
}
