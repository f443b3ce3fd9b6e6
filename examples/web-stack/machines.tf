# Containers that run systemd stand in for virtual machines.

resource "tls_private_key" "ansible" {
  algorithm = "ED25519"
}

resource "docker_image" "machine" {
  name = var.name
  build {
    context      = "${path.module}/image"
    build_args   = { BASE = var.base_image }
    network_mode = "host"
  }
}

resource "docker_network" "stack" {
  name = var.name
}

resource "docker_container" "machine" {
  for_each     = local.group_of
  name         = "${var.name}-${each.key}"
  hostname     = each.key
  image        = docker_image.machine.image_id
  network_mode = docker_network.stack.name

  # Like a virtual machine, a stopped container is down and not gone.
  must_run = false

  # What systemd needs.
  cgroupns_mode = "private"
  tmpfs         = { "/run" = "", "/run/lock" = "" }
  capabilities {
    add = ["CAP_SYS_ADMIN"]
  }

  # SSH is published for Docker Desktop, where a container's own address cannot be reached.
  dynamic "ports" {
    for_each = each.value == "balancer" ? [22, 80] : [22]
    content {
      internal = ports.value
      ip       = "127.0.0.1"
    }
  }

  upload {
    file    = "/home/ansible/.ssh/authorized_keys"
    content = tls_private_key.ansible.public_key_openssh
  }
}
