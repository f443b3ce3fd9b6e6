"""Bundles the code of all the modules that a check has run.

Forks see the payloads and the main process makes the bundle, so they meet on disk.
"""

from __future__ import annotations

import base64
import hashlib
import io
import zipfile

from terraform_ansible.protocol import channel
from terraform_ansible.report.hazards import NotReplayableError
from terraform_ansible.resident import shared_code


def add(zip_in_base64: str) -> None:
    folder = channel.RUN_FOLDER / "payloads"
    file = folder / hashlib.sha256(zip_in_base64.encode()).hexdigest()
    if not file.exists():
        folder.mkdir(exist_ok=True)
        file.write_text(zip_in_base64)


def finish() -> str:
    """Returns all the code as one zip in base 64, or nothing if no module has run."""
    files: dict[str, bytes] = {}
    for saved in channel.RUN_FOLDER.glob("payloads/*"):
        with zipfile.ZipFile(io.BytesIO(base64.b64decode(saved.read_text()))) as archive:
            for name in archive.namelist():
                content = archive.read(name)
                # A zip that was made for a runner has empty files in place of the shared ones.
                if content and files.get(name) not in (None, b"", content):
                    raise NotReplayableError(f"two versions of {name} are in use")
                files[name] = content or files.get(name, b"")
    if not files:
        return ""
    if shared_code.is_overridden():
        raise NotReplayableError("a file in `module_utils` takes the place of one of Ansible's")
    merged = io.BytesIO(shared_code.zipped())
    with zipfile.ZipFile(merged, "a") as archive:
        for name in sorted(files.keys() - archive.namelist()):
            archive.writestr(zipfile.ZipInfo(name), files[name], zipfile.ZIP_DEFLATED, 1)
    return base64.b64encode(merged.getvalue()).decode()
