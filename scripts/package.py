#!/usr/bin/env python3
"""Pack built binaries into the release assets that the Terraform and OpenTofu registries ask for.

Usage: package.py OUTPUT_FOLDER OS_ARCH=BINARY...

`GPG_FINGERPRINT` names the RSA key that signs the checksums. Without it a throwaway key signs them,
and its public half is written beside the output folder.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NAME = "terraform-provider-ansible"


def version() -> str:
    return str(re.findall(r'^version = "(.*)"', (ROOT / "Cargo.toml").read_text(), re.M)[0])


def pack(archive: Path, binary: Path) -> None:
    with zipfile.ZipFile(archive, "w") as zipped:
        files = ((f"{NAME}_v{version()}", binary, 0o755), ("LICENSE", ROOT / "LICENSE", 0o644))
        for name, source, mode in files:
            # With no time in it, the same binary gives the same checksum.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100000 | mode) << 16
            zipped.writestr(entry, source.read_bytes(), zipfile.ZIP_DEFLATED)


def gpg(*arguments: str | Path) -> None:
    result = subprocess.run(["gpg", "--batch", "--yes", *arguments], capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"gpg failed:\n{result.stderr}")


def sign(checksums: Path, public_key: Path) -> None:
    detach = ("--output", f"{checksums}.sig", "--no-armor", "--detach-sign", str(checksums))
    if key := os.environ.get("GPG_FINGERPRINT"):
        gpg("--local-user", key, *detach)
        return
    # The path of gpg's socket has to be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        try:
            gpg("--homedir", home, "--passphrase", "", "--quick-gen-key", "Throwaway", "rsa3072")
            gpg("--homedir", home, *detach)
            gpg("--homedir", home, "--armor", "--output", public_key, "--export")
        finally:
            subprocess.run(["gpgconf", "--homedir", home, "--kill", "all"], check=False)
    print(f"Signed with a throwaway key, {public_key}. To publish, set GPG_FINGERPRINT.")


def main(arguments: list[str]) -> None:
    if len(arguments) < 2 or not all(re.match(r"\w+_\w+=.", each) for each in arguments[1:]):
        sys.exit(__doc__)
    if not shutil.which("gpg"):
        sys.exit("gpg is needed to sign the checksums.")
    folder, prefix = Path(arguments[0]), f"{NAME}_{version()}_"
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob(f"{NAME}_*"):
        old.unlink()

    for platform, _, binary in (each.partition("=") for each in arguments[1:]):
        pack(folder / f"{prefix}{platform}.zip", Path(binary))
    shutil.copyfile(ROOT / "terraform-registry-manifest.json", folder / f"{prefix}manifest.json")
    assets = sorted(folder.glob(f"{prefix}*"))
    checksums = folder / f"{prefix}SHA256SUMS"
    lines = (f"{hashlib.sha256(each.read_bytes()).hexdigest()}  {each.name}\n" for each in assets)
    checksums.write_text("".join(lines))
    sign(checksums, folder.with_name(f"{folder.name}-throwaway-key.asc"))
    print(*sorted(folder.iterdir()), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
