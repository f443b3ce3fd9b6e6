#!/bin/sh
# Makes the image `terraform-ansible-runner` from the one that `build.sh` makes.
set -eu
cd "$(dirname "$0")"

python3 ../../scripts/install_tools.py for-image
docker build --quiet --tag terraform-ansible-runner --file runner.Dockerfile ../../.tools/for-image >/dev/null
