"""The shell script that claims, renews or releases a lock on a host.

A claim is a file `/tmp/.terraform-ansible-lock.*` that holds the second at which it runs out, by
the host's clock, and then its holder. Whoever writes a claim and then sees no other has the lock.
Every release of the provider has to keep to that, since they honour each other's claims.
"""

from __future__ import annotations

import hashlib
import shlex
from typing import Literal

Verb = Literal["claim", "renew", "release"]

# The last line of output that starts with this is the answer. It starts a line of its own,
# whatever the login has printed.
ANSWER_PREFIX = "lock: "

_SCRIPT = r"""
stem=/tmp/.terraform-ansible-lock
own=$stem.$token.$name
now=$(date +%s)

answer() {
  printf '\nlock: %s\n' "$1"
  exit 0
}

is_current() {
  # An expiry far ahead is from before the clock was set back.
  [ "$1" -gt "$now" ] && [ "$1" -lt $((now + 120)) ]
}

own_claim_is_intact() {
  { read -r expiry other <"$own" && is_current "$expiry"; } 2>/dev/null
}

yield_to_others() {
  for claim in "$stem".*; do
    case $claim in "$stem.$token".*) continue ;; esac
    [ -f "$claim" ] && read -r expiry other <"$claim" || continue
    if is_current "$expiry"; then
      rm -f "$own"
      answer "held $other"
    fi
    rm -f "$claim"
  done 2>/dev/null
}

write_claim() {
  umask 022
  new=$stem-$token.$name
  rm -f "$new"
  (set -C && printf '%s %s\n' $((now + lease)) "$holder" >"$new") \
    && mv -f "$new" "$own" || answer unwritable
}

claim() {
  yield_to_others
  write_claim
  yield_to_others
}

mount_of_tmp() {
  found=none
  while read -r id parent device root point rest; do
    [ "$point" != /tmp ] || found=$device$root
  done <"$1" && echo "$found"
}

# A login with a `/tmp` of its own has a mount there that the first process lacks.
tmp_is_private() {
  {
    shared=$(mount_of_tmp /proc/1/mountinfo) && [ -n "$shared" ] \
      && [ "$shared" != "$(mount_of_tmp /proc/self/mountinfo)" ]
  } 2>/dev/null
}

case $verb in
  claim)
    claim
    # `attribution` tells an apply's login from a person's by this line.
    logger -t terraform-ansible "apply by $holder over $SSH_CONNECTION" 2>/dev/null
    ! tmp_is_private || answer private_tmp
    ;;
  renew)
    if own_claim_is_intact; then write_claim; else claim; fi
    ;;
  release)
    own_claim_is_intact || yield_to_others
    rm -f "$own"
    ;;
esac
answer done
"""


def script(verb: Verb, token: str, host: str, holder: str, lease_seconds: int) -> str:
    """Returns the script. Several hosts can be one machine, so each has a claim of its own."""
    name = hashlib.sha256(host.encode()).hexdigest()[:12]
    variables = f"verb={verb} token={token} name={name} lease={lease_seconds}"
    return f"{variables} holder={shlex.quote(holder)}\n{_SCRIPT}"
