#!/bin/sh
# Plans, reports, and applies that plan only if there is drift, the plan does nothing but repair it, and
# it shows every effect of the repair. Run it in an initialised root module. It writes the report to
# standard output, as Markdown.
#
# If REPORTS names a folder, the report also goes there as `drift.html` and as JUnit in `drift.xml`.
#
# Exits 0 if there was no drift or the plan was applied, 3 if a host would be rebuilt, 4 if the plan
# does more than repair drift or the repair would run a command, and 1 on an error. A finding of `watch`
# or `track`, which no apply undoes, is in each report until someone deals with it.
set -eu

cli=${TERRAFORM:-terraform}
provider=${PROVIDER:-terraform-provider-ansible}

# A plan can hold secrets, so it stays out of the checkout and does not outlive the script.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$cli" plan -input=false -out="$work/plan" >&2
"$cli" show -json "$work/plan" >"$work/plan.json"

# Writes the report in the format $1, and sets `status` to its verdict, which is the same in each format.
report() {
  status=0
  "$provider" report --format "$1" --forbid-rebuild --repairs-only --forbid-commands "$work/plan.json" ||
    status=$?
  [ "$status" != 1 ] || exit 1
}

if [ -n "${REPORTS:-}" ]; then
  mkdir -p "$REPORTS"
  report html >"$REPORTS/drift.html"
  report junit >"$REPORTS/drift.xml"
fi

report markdown
case $status in
  0) ;;
  2)
    "$cli" apply -input=false "$work/plan" >&2
    printf '\nThe plan was applied.\n'
    ;;
  3)
    printf '\nNot applied: a host would be rebuilt.\n'
    exit 3
    ;;
  4)
    printf '\nNot applied: the plan needs a review, for the reasons at the top. Plan and apply it yourself.\n'
    exit 4
    ;;
  *) exit 1 ;;
esac
