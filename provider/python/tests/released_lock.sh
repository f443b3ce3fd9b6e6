# Runs on a host, with $verb (claim, renew or release), $token and $holder set.
#
# A claim is a file that holds the second at which it runs out, by this host's clock, and then its
# holder. Whoever writes a claim and then sees no other has the lock.

stem=/tmp/.terraform-ansible-lock
own=$stem.$token
now=$(date +%s)

answer() {
  printf 'lock: %s\n' "$1"
  exit 0
}

yield_to_others() {
  for claim in "$stem".*; do
    [ "$claim" != "$own" ] && [ -f "$claim" ] || continue
    read -r expiry other <"$claim" || continue
    # An expiry far ahead is from before the clock was set back.
    if [ "$expiry" -gt "$now" ] && [ "$expiry" -lt $((now + 120)) ]; then
      answer "held $other"
    fi
    rm -f "$claim"
  done 2>/dev/null
}

write_claim() {
  umask 022
  rm -f "$stem-$token"
  (set -C && printf '%s %s\n' $((now + 45)) "$holder" >"$stem-$token") \
    && mv -f "$stem-$token" "$own" || answer unwritable
}

case $verb in
  claim) yield_to_others; write_claim; yield_to_others ;;
  renew) write_claim ;;
  release) rm -f "$own" ;;
esac
answer done
