#!/bin/sh
# Makes the image `terraform-ansible-base`: Debian 12, pulled or else built with debootstrap.
set -eu

image=terraform-ansible-base
docker image inspect "$image" >/dev/null 2>&1 && exit 0

if timeout 120 docker pull --quiet debian:12-slim 2>/dev/null; then
  exec docker tag debian:12-slim "$image"
fi

if ! command -v debootstrap >/dev/null || [ "$(id -u)" != 0 ]; then
  echo "Cannot pull debian:12-slim. To build it instead, install debootstrap and run as root." >&2
  exit 1
fi
echo "Cannot pull debian:12-slim, so building Debian 12 with debootstrap" >&2
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
debootstrap --variant=minbase --include=openssh-server,python3,python3-apt,sudo bookworm "$root" >/dev/null
rm -rf "$root"/var/cache/apt/archives/*.deb "$root"/etc/ssh/ssh_host_* "$root"/usr/share/doc/* "$root"/usr/share/locale/*
tar -C "$root" -c . | docker import - "$image" >/dev/null
