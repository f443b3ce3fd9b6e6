#!/bin/sh
# Starts sshd after $DELAY seconds. The container outlives it, so a test can restart sshd.
set -e
key=/etc/ssh/ssh_host_ed25519_key
[ -e $key ] || ssh-keygen -q -t ed25519 -N '' -f $key
echo "$AUTHORIZED_KEY" >/etc/ssh/authorized_keys
sleep "${DELAY:-0}"
/usr/sbin/sshd -h $key -E /var/log/sshd.log
exec sleep infinity
