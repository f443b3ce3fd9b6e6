#!/bin/sh
# Walks through apply, hand edit, plan and repair, on a copy of `examples/$1` with a home of its own.
set -eu

example=$1
repository=$(cd "$(dirname "$0")/.." && pwd)
provider=${PROVIDER:-$repository/target/debug/terraform-provider-ansible}
work=$(mktemp -d)
cp -R "$repository/examples/$example" "$work/demo"
cd "$work/demo"
printf 'provider "ansible" {\n  ansible_version = "2.19"\n}\n' >provider.tf

export PATH="$repository/.tools/terraform/bin:$PATH"
export CONDARC="${CONDARC:-$HOME/.condarc}" XDG_CONFIG_HOME="${XDG_CONFIG_HOME:-$HOME/.config}"
export DOCKER_CONFIG="${DOCKER_CONFIG:-$HOME/.docker}" HOME="$work" XDG_CACHE_HOME="$work/cache"
export ANSIBLE_REMOTE_TEMP=/tmp TF_CLI_CONFIG_FILE="$work/cli.tfrc" TF_IN_AUTOMATION=1 CHECKPOINT_DISABLE=1
[ -t 1 ] || export TF_CLI_ARGS=-no-color
printf 'provider_installation {\n  filesystem_mirror { path = "%s" }\n}\n' "$work/mirror" >"$TF_CLI_CONFIG_FILE"
"$provider" install --dir "$work/mirror" >/dev/null

trap 'terraform destroy -auto-approve -refresh=false >/dev/null; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

case $example in
  local)
    file=host/app.conf
    on_host() { sh -c "$1"; }
    ;;
  docker-lab)
    for host in "$repository"/.tools/providers/plugins/*; do
      mirror=$work/mirror/$(basename "$host")
      mkdir "$mirror/hashicorp" "$mirror/kreuzwerker"
      cp -R "$host/hashicorp/tls" "$mirror/hashicorp"
      cp -R "$host/hashicorp/docker" "$mirror/kreuzwerker"
    done
    export TF_VAR_base_image=terraform-ansible-base TF_VAR_name="ansible-lab-$$"
    file=/etc/app.conf
    on_host() { docker exec "$TF_VAR_name-node1" sh -c "$1"; }
    ;;
esac

step() { printf '\n==> %s\n\n' "$1"; }

terraform init >/dev/null

step "1. terraform apply installs Ansible, and runs the playbook"
terraform apply -auto-approve >"$work/output"
grep -E 'Creation complete|Apply complete' "$work/output"

step "2. Someone edits $file on node1 by hand"
on_host "sed -i.bak s/production/maintenance/ $file && rm $file.bak && cat $file"

step "3. terraform plan shows the line"
terraform plan -detailed-exitcode -out="$work/plan" || [ $? = 2 ]

step "4. terraform apply repairs it"
terraform apply "$work/plan"
on_host "cat $file"

step "5. The next plan is empty"
terraform plan -detailed-exitcode
