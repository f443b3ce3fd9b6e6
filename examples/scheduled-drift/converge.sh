#!/bin/sh
# Plans, reports, and applies that plan only if there is drift and the plan does nothing but repair it.
# Run it in an initialised root module. It writes the report to standard output, as Markdown.
#
# If REPORTS names a folder, the report also goes there as `drift.html` and as JUnit in `drift.xml`.
#
# Exits 0 if there was no drift or the plan was applied, 3 if a host would be rebuilt, 4 if the plan
# does more than repair drift, and 1 on an error. A finding of `watch` or `track`, which no apply undoes,
# is in each report until someone deals with it.
set -eu

cli=${TERRAFORM:-terraform}
provider=${PROVIDER:-terraform-provider-ansible}

# A plan can hold secrets, so it stays out of the checkout and does not outlive the script.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$cli" plan -input=false -out="$work/plan" >&2
"$cli" show -json "$work/plan" >"$work/plan.json"

if [ -n "${REPORTS:-}" ]; then
  mkdir -p "$REPORTS"
  "$provider" report --format html "$work/plan.json" >"$REPORTS/drift.html" || [ $? = 2 ]
  "$provider" report --format junit "$work/plan.json" >"$REPORTS/drift.xml" || [ $? = 2 ]
fi

status=0
"$provider" report --format markdown --forbid-rebuild --repairs-only "$work/plan.json" || status=$?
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
    printf '\nNot applied: the plan does more than repair drift. Review and apply it yourself.\n'
    exit 4
    ;;
  *) exit 1 ;;
esac
