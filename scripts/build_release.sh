#!/bin/sh
# Builds the release binary for this machine, and prints `OS_ARCH=PATH` for `package.py`.
#
# On Linux it is static: with musl where that Rust target is installed, and otherwise with glibc.
set -eu

target=$(rustc -vV | sed -n 's/^host: //p')
case $target in
  x86_64-*) machine=amd64 ;;
  aarch64-*) machine=arm64 ;;
  *) echo "Releases are for amd64 and arm64, and this is $target." >&2; exit 1 ;;
esac

system=darwin
case $target in *-linux-*)
  system=linux
  musl=${target%-*}-musl
  if [ -d "$(rustc --print target-libdir --target "$musl")" ] && command -v musl-gcc >/dev/null; then
    target=$musl
  fi
  export RUSTFLAGS="${RUSTFLAGS:-} -C target-feature=+crt-static"
esac

cargo build --locked --release --target "$target" --package terraform-provider-ansible >&2
binary=target/$target/release/terraform-provider-ansible

if [ $system = linux ]; then
  if readelf -dl "$binary" | grep -E 'NEEDED|INTERP' >&2; then
    echo "$binary is not static." >&2
    exit 1
  fi
  echo "$binary is static ($target)." >&2
fi
echo "${system}_$machine=$binary"
