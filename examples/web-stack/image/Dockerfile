# Stands in for a virtual machine: systemd, sshd and a user who may use sudo.
ARG BASE=debian:12-slim
FROM ${BASE}

# With the roles' packages in the image, an apply needs no mirror. Each role enables its own service.
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
      dbus iproute2 openssh-server python3 python3-apt sudo systemd systemd-sysv \
      haproxy postgresql python3-psycopg2 socat \
 && systemctl disable haproxy postgresql \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /etc/ssh/ssh_host_*

# The kernel is shared with the Docker host, so nothing here may configure it.
RUN systemctl mask systemd-binfmt systemd-modules-load systemd-sysctl systemd-udevd getty.target \
 && useradd -m ansible \
 && echo 'ansible ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ansible

COPY start.sh /
STOPSIGNAL SIGRTMIN+3
CMD ["/bin/sh", "/start.sh"]
