#!/bin/sh
set -e

# Each container makes a host key of its own.
key=/etc/ssh/ssh_host_ed25519_key
[ -e $key ] || ssh-keygen -q -t ed25519 -N '' -f $key

# Docker mounts the container's cgroup read-only, and systemd has to write to it.
cgroup=/sys/fs/cgroup
[ -e $cgroup/cgroup.controllers ] || cgroup=$cgroup/systemd
mount -o remount,bind,rw $cgroup

exec /sbin/init
