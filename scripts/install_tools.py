#!/usr/bin/env python3
"""Install tools into `.tools/NAME`, and nowhere else. All but `ansible-newest` are pinned.

Usage: install_tools.py NAME...

Programs come from conda-forge through py-rattler, so no conda client is needed. Ansible comes from
PyPI and runs on conda-forge's Python, so the version of the system's Python does not matter.
"""

from __future__ import annotations

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

# Resolved, so that several checkouts can link to one folder of tools.
TOOLS = (Path(__file__).resolve().parent.parent / ".tools").resolve()

LOCKS = Path(__file__).resolve().parent.parent / "provider/locks"

CONDA = {
    "python": ["python=3.12"],
    "python-3.13": ["python=3.13"],
    # These are for hosts. Each ansible-core supports one of these Pythons as its oldest.
    "python-3.7": ["python=3.7"],
    "python-3.8": ["python=3.8"],
    "python-3.9": ["python=3.9"],
    "powershell": ["powershell=7.5"],
    "terraform": ["terraform=1.15.5"],
    "terraform-1.5": ["terraform=1.5.7"],
    "opentofu": ["opentofu=1.11.5"],
    # The package depends on Terraform, which is pinned too so that the solver picks no other.
    "terragrunt": ["terragrunt=1.0.6", "terraform=1.15.5"],
    "actionlint": ["actionlint=1.7"],
    "providers": [
        "terraform-provider-docker=4.2.0",
        "terraform-provider-local=2.9.0",
        "terraform-provider-null=3.3.0",
        "terraform-provider-tls=4.3.0",
    ],
}

# Filters need the first three. The tests of the provider's Python run once with each Ansible.
BESIDE_ANSIBLE = [
    "jmespath==1.0.1",
    "netaddr==1.3.0",
    "passlib==1.7.4",
    "pytest==8.4.2",
    "pytest-xdist==3.8.0",
]

PYPI = {
    "ansible-2.17": ["ansible-core==2.17.14", *BESIDE_ANSIBLE],
    "ansible-2.18": ["ansible-core==2.18.19", *BESIDE_ANSIBLE],
    "ansible-2.19": ["ansible-core==2.19.15", *BESIDE_ANSIBLE],
    "ansible-2.20": ["ansible-core==2.20.10", *BESIDE_ANSIBLE],
    "ansible-2.21": ["ansible-core==2.21.6", *BESIDE_ANSIBLE],
    "ansible-2.22": ["ansible-core==2.22.0", *BESIDE_ANSIBLE],
    # `pins_of` adds the newest ansible-core.
    "ansible-newest": BESIDE_ANSIBLE,
    "ansible-too-old": ["ansible-core==2.16.14"],
    "runner": ["ansible-runner==2.4.3"],
    "lint": ["ruff==0.14.0", "mypy==1.18.2"],
}

# No single Python runs every supported ansible-core.
PYTHON_FOR = {"ansible-2.22": "python-3.13", "ansible-newest": "python-3.13"}

# Unpacked with no dependencies, for Ansible's plugin paths.
UNPACKED = {"collections": ["ansible==10.7.0"], "mitogen": ["mitogen==0.3.29"]}

# The connection plugins `winrm` and `psrp` need these. Each Ansible brings its own `cryptography`.
UNPACKED["windows-clients"] = [
    "certifi==2026.10.19.post1",
    "charset-normalizer==3.5.3",
    "idna==3.22",
    "pypsrp==0.9.1",
    "pyspnego==0.13.0",
    "pywinrm==0.5.0",
    "requests==2.34.2",
    "requests-ntlm==1.3.0",
    "urllib3==2.8.1",
    "xmltodict==1.1.1",
]

# Unpacked for the Python of Debian 12, to go into the image of the tests' workers.
FOR_IMAGE = {"for-image": [PYPI["ansible-2.19"][0], *PYPI["runner"], "jmespath==1.0.1"]}

# The benchmark can compare plans with Volant, which is built from its crates.
CRATES = {"volant": ["volant@0.1.0-alpha.13", "volant-agent@0.1.0-alpha.13"]}

RATTLER = {"rattler": ["py-rattler>=0.9,<1"]}

PYPI["locker"] = [*RATTLER["rattler"], "tomli", "uv"]

# The tests of `ansible_version` install this release from a mirror in `.tools`.
MIRRORED = LOCKS / "ansible-2.19.json"
MIRROR = {"mirror": ["jmespath==1.0.1"]}

PINS = {**CONDA, **PYPI, **UNPACKED, **FOR_IMAGE, **CRATES, **RATTLER, **MIRROR}


def ensure(name: str) -> Path:
    """Install `name` unless the same pins are already there, and return its folder."""
    prefix = TOOLS / name
    stamp = prefix / ".installed"
    pins = pins_of(name)
    # Scripts hold absolute paths, so a moved checkout installs again.
    wanted = "\n".join([str(prefix), *pins])
    if name in MIRROR:
        wanted += "".join(file.read_text() for file in sorted(LOCKS.iterdir()))
    if stamp.exists() and stamp.read_text() == wanted:
        return prefix

    print(f"Installing {', '.join(pins)}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    if name in CONDA:
        run(ensure("rattler") / "bin/python", __file__, "--conda", name)
        compile_standard_library(prefix)
    elif name in MIRROR:
        run(ensure("rattler") / "bin/python", __file__, "--mirror", name)
    elif name in CRATES:
        run("cargo", "install", "--quiet", "--locked", "--root", prefix, *pins)
        # Volant looks for its agent under this name, and the build for glibc serves on Debian.
        agent = f"volant-agent-{os.uname().machine}-unknown-linux-musl"
        shutil.copy(prefix / "bin/volant-agent", prefix / "bin" / agent)
    elif name in UNPACKED:
        pip(ensure("rattler"), "--no-deps", "--no-compile", "--ignore-requires-python",
            "--target", prefix, *PINS[name])  # fmt: skip
    elif name in FOR_IMAGE:
        pip(ensure("rattler"), "--no-compile", "--python-version=3.11", "--only-binary=:all:",
            f"--platform=manylinux2014_{os.uname().machine.replace('arm64', 'aarch64')}",
            "--target", prefix, *PINS[name])  # fmt: skip
    else:
        run(interpreter(name), "-m", "venv", prefix)
        pip(prefix, *pins)
    stamp.write_text(wanted)
    return prefix


def pins_of(name: str) -> list[str]:
    if name == "ansible-newest":
        return [f"ansible-core=={newest_ansible()}", *PINS[name]]
    return PINS[name]


def newest_ansible() -> str:
    """Return the highest version of ansible-core, counting pre-releases.

    Left to itself, pip would quietly take an older release when the newest needs a newer Python.
    With the version pinned, the install fails instead, and `PYTHON_FOR` has to be raised.
    """
    with tempfile.NamedTemporaryFile() as report:
        pip(ensure("rattler"), "--dry-run", "--report", report.name, "--pre", "--no-deps",
            "--ignore-installed", "--ignore-requires-python", "ansible-core")  # fmt: skip
        return str(json.load(report)["install"][0]["metadata"]["version"])


def interpreter(name: str) -> Path:
    if name in RATTLER:
        return Path(sys.executable)
    return ensure(PYTHON_FOR.get(name, "python")) / "bin/python"


async def install_from_conda(name: str) -> None:
    """Runs in the `rattler` environment."""
    import rattler

    cache = TOOLS / "cache"
    records = await rattler.solve(
        ["conda-forge"],
        CONDA[name],
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, TOOLS / name, cache_dir=cache / "packages", show_progress=False)


def fill_mirror(name: str) -> None:
    """Runs in the `rattler` environment."""
    import rattler

    folder, platform = TOOLS / name, str(rattler.Platform.current())
    locked = json.loads(MIRRORED.read_text())
    channel = rattler.Channel("conda-forge").base_url
    for package in json.loads((LOCKS / f"python-{locked['python']}.json").read_text())[platform]:
        file = folder / "conda-forge" / package["file"]
        file.parent.mkdir(parents=True, exist_ok=True)
        urllib.request.urlretrieve(channel + package["file"], file)

    requirements = folder / "requirements.txt"
    requirements.write_text("\n".join(locked["wheels"][platform]))
    python = ensure(f"python-{locked['python']}") / "bin/python"
    run(python, "-m", "venv", folder / "pip")
    for wanted in (["--requirement", str(requirements)], PINS[name]):
        run(folder / "pip/bin/pip", "download", "--quiet", "--disable-pip-version-check",
            "--no-deps", "--dest", folder / "wheels", *wanted)  # fmt: skip


def compile_standard_library(prefix: Path) -> None:
    """Unpacking makes its bytecode stale, and `PYTHONDONTWRITEBYTECODE` would keep it so."""
    for library in prefix.glob("lib/python3.??"):
        run(prefix / "bin/python", "-m", "compileall", "-q", "-x", "/tests?/", library)


def pip(environment: Path, *arguments: str | Path) -> None:
    run(environment / "bin/python", "-m", "pip", "install", "--quiet", "--no-cache-dir",
        "--disable-pip-version-check", *arguments)  # fmt: skip


def run(*command: str | Path) -> None:
    if subprocess.run(command, check=False).returncode != 0:
        sys.exit(f"Could not install the tools: `{' '.join(map(str, command))}` failed.")


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["--conda"]:
        asyncio.run(install_from_conda(arguments[1]))
        # rattler's threads can crash the interpreter while it shuts down.
        os._exit(0)
    if arguments[:1] == ["--mirror"]:
        fill_mirror(arguments[1])
        os._exit(0)
    if not arguments or not set(arguments) <= set(PINS):
        sys.exit(f"Usage: install_tools.py NAME...\nNames: {', '.join(PINS)}")
    for name in arguments:
        ensure(name)


if __name__ == "__main__":
    main(sys.argv[1:])
