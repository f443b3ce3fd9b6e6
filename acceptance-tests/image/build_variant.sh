#!/bin/sh
# Usage: build_variant.sh NAME
# Makes the image `terraform-ansible-NAME` from `NAME.Dockerfile`, once `build.sh` has run.
set -eu
cd "$(dirname "$0")"

context=.
if [ "$1" = runner ]; then
  python3 ../../scripts/install_tools.py for-image
  context=../../.tools/for-image
fi
docker build --quiet --network host --tag "terraform-ansible-$1" --file "$1.Dockerfile" "$context" >/dev/null
