terraform {
  required_providers {
    ansible = { source = "osdrift/ansible" }
  }
}

data "ansible_facts" "machines" {
  hosts         = { node1 = { connection = "local" } }
  gather_subset = ["!all", "hardware"]
}

output "processors" {
  value = { for name, facts in data.ansible_facts.machines.facts : name => facts.processor_vcpus }
}
