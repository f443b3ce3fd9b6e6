# A throwaway host for the tests. `scripts/base_image.sh` makes the base.
FROM terraform-ansible-base

# From here on apt knows only a local repository, so no test reaches a mirror.
RUN apt-get update -qq \
 && apt-get install -qq --no-install-recommends \
      ca-certificates iproute2 openssh-server procps python3 python3-apt sudo >/dev/null \
 && mkdir /srv/packages && cd /srv/packages \
 && apt-get download cron cron-daemon-common hello \
 && for package in *.deb; do \
      dpkg-deb --field "$package"; \
      echo "Filename: ./$package"; \
      echo "Size: $(stat -c %s "$package")"; \
      echo "SHA256: $(sha256sum <"$package" | cut -d' ' -f1)"; \
      echo; \
    done >Packages \
 && rm -rf /etc/apt/sources.list.d/* /var/lib/apt/lists/* /etc/ssh/ssh_host_* /usr/sbin/policy-rc.d \
 && echo 'deb [trusted=yes] file:/srv/packages ./' >/etc/apt/sources.list \
 && apt-get update -qq

# `ansible` has free use of sudo. `guarded` needs its password, for sudo too.
RUN useradd -m -s /bin/sh ansible \
 && useradd -m -s /bin/sh -G sudo guarded \
 && echo 'guarded:canary-login-password' | chpasswd \
 && echo 'ansible ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ansible \
 && mkdir -p /run/sshd \
 && printf 'AuthorizedKeysFile /etc/ssh/authorized_keys\nMaxStartups 100\n' \
      >/etc/ssh/sshd_config.d/test.conf

COPY start.sh /
CMD ["/bin/sh", "/start.sh"]
