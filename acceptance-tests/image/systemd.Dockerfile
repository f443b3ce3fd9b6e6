# A host that boots with systemd, and so has a journal. A second person, `ops`, may use sudo.
FROM terraform-ansible-host

COPY --from=terraform-ansible-base /etc/apt /tmp/apt
RUN apt-get -o Dir::Etc=/tmp/apt update -qq \
 && apt-get -o Dir::Etc=/tmp/apt install -qq --no-install-recommends \
      dbus libpam-systemd systemd systemd-sysv >/dev/null \
 && apt-get update -qq

# The kernel is shared with the Docker host, so nothing here may configure it.
RUN systemctl mask systemd-binfmt systemd-modules-load systemd-sysctl systemd-udevd getty.target \
 && useradd -m -s /bin/sh ops \
 && echo 'ops ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ops

STOPSIGNAL SIGRTMIN+3
CMD ssh-keygen -A; echo "$AUTHORIZED_KEY" >/etc/ssh/authorized_keys; \
    cgroup=/sys/fs/cgroup; [ -e $cgroup/cgroup.controllers ] || cgroup=$cgroup/systemd; \
    mount -o remount,bind,rw $cgroup && exec /sbin/init
