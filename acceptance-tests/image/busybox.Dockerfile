# A host with busybox, dropbear and Python, and no other program.
FROM terraform-ansible-host AS parts

COPY --from=terraform-ansible-base /etc/apt /tmp/apt
RUN apt-get -o Dir::Etc=/tmp/apt update -qq \
 && apt-get -o Dir::Etc=/tmp/apt install -qq --no-install-recommends busybox dropbear-bin >/dev/null

WORKDIR /root/tree
RUN mkdir -p bin etc/dropbear root/.ssh tmp usr/lib usr/bin usr/sbin && chmod 1777 tmp \
 && cp -a --parents /usr/bin/python3 /usr/bin/python3.11 /usr/lib/python3.11 \
      /usr/sbin/dropbear /usr/bin/dropbearkey /usr/lib/*-linux-gnu . \
 && { cp -a --parents /usr/lib64 /usr/lib/ld-* . 2>/dev/null; ln -s usr/lib lib; ln -s usr/lib64 lib64; } \
 && cp /bin/busybox bin && for name in $(busybox --list); do [ -e bin/$name ] || ln -s busybox bin/$name; done \
 && echo 'root:x:0:0::/root:/bin/sh' >etc/passwd && echo 'root:x:0:' >etc/group

FROM scratch
COPY --from=parts /root/tree /
CMD echo "$AUTHORIZED_KEY" >/root/.ssh/authorized_keys; exec dropbear -R -F -E
