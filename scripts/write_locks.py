"""Renew the lock files in `provider/locks`, from which `ansible_version` installs.

Run it with `make locks`, which gives it py-rattler and uv.
"""

from __future__ import annotations

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import rattler
import tomli

LOCKS = Path(__file__).resolve().parent.parent / "provider/locks"

# For each release: the Python that the provider installs, and all that it runs on.
RELEASES = {
    "2.17": ("3.12", ["3.10", "3.11", "3.12"]),
    "2.18": ("3.13", ["3.11", "3.12", "3.13"]),
    "2.19": ("3.13", ["3.11", "3.12", "3.13"]),
    "2.20": ("3.13", ["3.12", "3.13", "3.14"]),
    "2.21": ("3.13", ["3.12", "3.13", "3.14"]),
    "2.22": ("3.13", ["3.13", "3.14"]),
}

# The oldest systems that the packages have to run on.
_LINUX = {"__unix": "0", "__linux": "3.10", "__glibc": "2.17"}
_MACOS = {"__unix": "0", "__osx": "13.0"}

# For each of conda's platforms: its system, uv's name for it, and uv's name for it with musl.
PLATFORMS = {
    "linux-64": (_LINUX, "x86_64-manylinux_2_17", "x86_64-unknown-linux-musl"),
    "linux-aarch64": (_LINUX, "aarch64-manylinux_2_17", "aarch64-unknown-linux-musl"),
    "osx-64": (_MACOS, "x86_64-apple-darwin", None),
    "osx-arm64": (_MACOS, "aarch64-apple-darwin", None),
}


async def conda_packages(python: str, platform: str) -> list[dict[str, str]]:
    system = PLATFORMS[platform][0]
    records = await rattler.solve(
        ["conda-forge"],
        # The builds with no global lock end in `t`, and take other wheels.
        [f"python={python}[build='^.*(cpython|cp3[0-9]+)$']"],
        platforms=[platform, "noarch"],
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in system.items()
        ],
    )
    files = {f"{record.subdir}/{record.file_name}": record.sha256.hex() for record in records}
    return [{"file": file, "sha256": sha256} for file, sha256 in sorted(files.items())]


def wheels(release: str, python: str, platform: str) -> list[str]:
    uv = Path(sys.executable).with_name("uv")
    options = ["--quiet", "--system-certs", "--only-binary=:all:", "--format=pylock.toml"]
    target = [f"--python-version={python}", f"--python-platform={platform}"]
    solution = subprocess.run(
        [uv, "pip", "compile", "-", f"--python={sys.executable}", *options, *target],
        input=f"ansible-core=={release}.*",
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return [requirement(package) for package in tomli.loads(solution.stdout)["packages"]]


def requirement(package: dict[str, Any]) -> str:
    hashes = sorted(f"--hash=sha256:{wheel['hashes']['sha256']}" for wheel in package["wheels"])
    return " ".join([f"{package['name']}=={package['version']}", *hashes])


def write(name: str, content: Any) -> None:
    (LOCKS / name).write_text(json.dumps(content, indent=1) + "\n")


async def main() -> None:
    for python in {own for own, _ in RELEASES.values()}:
        packages = {platform: await conda_packages(python, platform) for platform in PLATFORMS}
        write(f"python-{python}.json", packages)
    for release, (own, usable) in RELEASES.items():
        locked = {}
        for platform, (_, usual, musl) in PLATFORMS.items():
            locked[platform] = wheels(release, own, usual)
            if musl:
                locked |= {f"{platform} musl {it}": wheels(release, it, musl) for it in usable}
        write(f"ansible-{release}.json", {"python": own, "wheels": locked})


if __name__ == "__main__":
    asyncio.run(main())
    # rattler's threads can crash the interpreter while it shuts down.
    os._exit(0)
