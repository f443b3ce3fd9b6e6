ARG BASE=debian:12-slim
FROM ${BASE}

RUN command -v sshd \
 || { apt-get update -qq && apt-get install -qq --no-install-recommends openssh-server python3 sudo; }
RUN useradd -m ansible \
 && echo 'ansible ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ansible \
 && mkdir -p /run/sshd \
 && rm -f /etc/ssh/ssh_host_*

# Each container makes a host key of its own.
CMD key=/etc/ssh/ssh_host_ed25519_key; [ -e $key ] || ssh-keygen -q -t ed25519 -N '' -f $key; \
    exec /usr/sbin/sshd -D -e -h $key
