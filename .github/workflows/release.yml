name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - {platform: linux_amd64, runner: ubuntu-24.04, musl: x86_64-unknown-linux-musl}
          - {platform: linux_arm64, runner: ubuntu-24.04-arm, musl: aarch64-unknown-linux-musl}
          - {platform: darwin_amd64, runner: macos-15-intel}
          - {platform: darwin_arm64, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version
        run: grep -qx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Install musl
        if: matrix.musl
        env:
          TARGET: ${{ matrix.musl }}
        run: |
          sudo apt-get update && sudo apt-get install -y musl-tools
          rustup target add "$TARGET"
      - name: Build
        run: |
          built=$(scripts/build_release.sh)
          test "${built%%=*}" = "$PLATFORM"
          cp "${built#*=}" "$PLATFORM"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: ${{ matrix.platform }}

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: binaries
          merge-multiple: true
      - name: Pack and sign
        env:
          GPG_PRIVATE_KEY: ${{ secrets.GPG_PRIVATE_KEY }}
          GPG_FINGERPRINT: ${{ vars.GPG_FINGERPRINT }}
        run: |
          test -n "$GPG_FINGERPRINT"
          printf '%s\n' "$GPG_PRIVATE_KEY" | gpg --batch --import
          binaries=()
          for path in binaries/*; do binaries+=("${path#*/}=$path"); done
          scripts/package.py dist "${binaries[@]}"
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
