#!/bin/sh
# Makes the image `terraform-ansible-host`. Docker's cache makes this quick after the first time.
set -eu
cd "$(dirname "$0")"

../../scripts/base_image.sh
docker build --quiet --network host --tag terraform-ansible-host . >/dev/null
