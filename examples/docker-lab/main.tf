# Three sshd containers, each with a file that lists the addresses of the other two.

terraform {
  required_providers {
    ansible = { source = "osdrift/ansible" }
    docker  = { source = "kreuzwerker/docker" }
    tls     = { source = "hashicorp/tls" }
  }
}

variable "name" {
  description = "Of the image and the network, and the start of each container's name."
  default     = "ansible-lab"
}

variable "base_image" {
  default = "debian:12-slim"
}

resource "tls_private_key" "lab" {
  algorithm = "ED25519"
}

resource "docker_image" "node" {
  name = var.name
  build {
    context    = "${path.module}/image"
    build_args = { BASE = var.base_image }
  }
}

resource "docker_network" "lab" {
  name = var.name
}

resource "docker_container" "node" {
  for_each     = toset(["node1", "node2", "node3"])
  name         = "${var.name}-${each.key}"
  hostname     = each.key
  image        = docker_image.node.image_id
  network_mode = docker_network.lab.name

  # For Docker Desktop, where a container's own address cannot be reached.
  ports {
    internal = 22
    ip       = "127.0.0.1"
  }

  upload {
    file    = "/home/ansible/.ssh/authorized_keys"
    content = tls_private_key.lab.public_key_openssh
  }
}

resource "ansible_run" "app" {
  playbook   = "${path.module}/site.yml"
  hosts      = { for name, c in docker_container.node : name => { container = c.id, groups = ["web"] } }
  ssh        = { user = "ansible", private_key = tls_private_key.lab.private_key_openssh }
  extra_vars = { app_env = "production" }
  diff       = true
  brief      = true
}
