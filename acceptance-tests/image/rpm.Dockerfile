# A host that Ansible takes for Rocky Linux: it has dnf, a repository with one package, and no dpkg.
FROM terraform-ansible-host

COPY --from=terraform-ansible-base /etc/apt /tmp/apt
RUN apt-get -o Dir::Etc=/tmp/apt update -qq \
 && apt-get -o Dir::Etc=/tmp/apt install -qq --no-install-recommends \
      createrepo-c dnf python3-dnf rpm >/dev/null

RUN mkdir -p /etc/rpm /etc/yum.repos.d /etc/dnf/vars /srv/rpms \
 && echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros \
 && for name in greeter stray; do \
      printf 'Name: %s\nVersion: 1\nRelease: 1\nSummary: A test\nLicense: MIT\nBuildArch: noarch\n%%description\nA test.\n%%files\n' $name >/tmp/spec; \
      rpmbuild --quiet -bb --define '_rpmdir /srv/rpms' /tmp/spec; \
    done \
 && createrepo_c --quiet /srv/rpms \
 && printf '[local]\nname=Local\nbaseurl=file:///srv/rpms\ngpgcheck=0\n' >/etc/yum.repos.d/local.repo \
 && echo 9 >/etc/dnf/vars/releasever \
 && rm -r /etc/os-release /etc/debian_version /usr/bin/apt* /usr/bin/dpkg* /var/lib/dpkg \
 && printf 'NAME="Rocky Linux"\nID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="9.4"\n' >/etc/os-release \
 && echo 'Rocky Linux release 9.4 (Blue Onyx)' >/etc/redhat-release

# This Python cannot import dnf, so the module has to start itself again under the system's.
RUN python3 -m venv --without-pip /opt/python
