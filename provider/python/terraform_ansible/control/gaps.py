"""Finds *gaps*: files that the provider's machine has and this worker or container lacks.

The provider cannot be asked during a run. So it sends the names in each folder of which only a part
is here. Its side is `ansible/remote/gaps.rs`.

Nothing here calls `stat`, which would make a path an input of the run.
"""

from __future__ import annotations

import fnmatch
import glob
import os
from collections.abc import Callable, Iterable, Iterator
from typing import TypedDict

# A matcher picks the names in a folder's listing that one part of a path stands for.
_Matcher = Callable[[dict[str, bool], str], Iterable[str]]


class Index(TypedDict):
    # On a worker, the paths of the copies of the provider's files have this prefix.
    root: str
    # In a container, the provider's own files and folders that are mounted.
    mounts: list[str]
    # By folder, the names that it has on the provider's machine, and whether each is a folder.
    listings: dict[str, dict[str, bool]]
    # Terraform's own files, which no argument can have sent.
    withheld: list[str]
    # The links that are the same as on the provider's machine, though they may lead nowhere.
    kept_links: list[str]
    # The links that were pointed at a copy, each with its text on the provider's machine.
    changed_links: dict[str, str]


class Gaps:
    """Each method takes an absolute path, and returns the paths that it would miss here."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self._listings: dict[str, dict[str, bool]] = {}
        for folder, names in index["listings"].items():
            self._listings.setdefault(os.path.expanduser(folder), {}).update(names)

    def at(self, path: str) -> list[str]:
        if os.access(path, os.F_OK):
            return []
        folder, rest = _split_at_gap(path)
        if self.leads_out_of_mounts(first := os.path.join(folder, *rest[:1])):
            return [first]
        return list(self._missing(folder, rest, _by_name, follows_links=True))

    def at_providers_path(self, path: str) -> list[str]:
        """Catches a path of the provider's machine, which on a worker misses the file's copy."""
        root = self.index["root"]
        if not root or path.startswith(root) or os.access(path, os.F_OK):
            return []
        # A folder that both machines have can hold other files on each.
        is_as_far = len(_split_at_gap(root + path)[1]) <= len(_split_at_gap(path)[1])
        is_known = os.access(root + path, os.F_OK) or (is_as_far and self.at(root + path))
        return [path] if is_known else []

    def matching(self, pattern: str) -> list[str]:
        start = pattern
        while glob.has_magic(start):
            start = os.path.dirname(start)
        folder, rest = _split_at_gap(start)
        rest += filter(None, pattern[len(start) :].split("/"))
        return list(self._missing(folder, rest, _by_pattern))

    def inside(self, path: str) -> list[str]:
        folder, rest = _split_at_gap(path)
        return list(self._missing(folder, [*rest, ""], _by_name))

    def anywhere_under(self, path: str) -> list[str]:
        folder, rest = _split_at_gap(path)
        below = [each for each in self._listings if f"{each}/".startswith(f"{folder}/")]
        return self.at(path) if rest else [gap for each in below for gap in self.inside(each)]

    def leads_out_of_mounts(self, link: str) -> bool:
        """Returns whether a mounted link leads to a place that the container does not see."""
        mounts = tuple(f"{mount}/" for mount in self.index["mounts"])
        if not link.startswith(mounts) or not is_there(link) or os.access(link, os.F_OK):
            return False
        folder, _ = _split_at_gap(link)
        if os.path.join(folder, os.path.basename(link)) in self.index["kept_links"]:
            return False
        destination = os.path.normpath(os.path.join(folder, os.readlink(link)))
        return not f"{destination}/".startswith(mounts)

    def _missing(
        self, folder: str, parts: list[str], matcher: _Matcher, follows_links: bool = False
    ) -> Iterator[str]:
        if not parts:
            return
        names = self._listings.get(folder, {})
        for name in matcher(names, parts[0]):
            path, rest = os.path.join(folder, name), parts[1:]
            if rest and path in self._listings:
                yield from self._missing(path, rest, matcher, follows_links)
            elif rest and names[name] and not os.access(path, os.F_OK):
                # The index does not go into this folder, so it may hold anything.
                yield os.path.join(path, *rest)
            elif not rest and not os.access(path, os.F_OK, follow_symlinks=follows_links):
                yield path


def real_folder(path: str) -> str:
    """Resolves the links in `path`, which must exist."""
    descriptor = os.open(path, os.O_PATH)
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def text_on_disk(link: str) -> str:
    """Reads a link as it is. `gap_guard` gives other modules its text on the provider's machine."""
    return os.readlink(link)


def _split_at_gap(path: str) -> tuple[str, list[str]]:
    """Returns the longest start of `path` that exists, with its links resolved, and the rest."""
    rest: list[str] = []
    while not os.access(path, os.F_OK):
        path, name = os.path.split(path)
        if name not in ("", "."):
            rest.insert(0, name)
    return real_folder(path), rest


def is_there(path: str) -> bool:
    return os.access(path, os.F_OK, follow_symlinks=False)


def _by_name(names: dict[str, bool], name: str) -> Iterable[str]:
    """Matches every name if `name` is empty."""
    return names.keys() & {name} if name else names


def _by_pattern(names: dict[str, bool], pattern: str) -> list[str]:
    matches = fnmatch.filter(names, pattern)
    return [name for name in matches if pattern.startswith(".") or not name.startswith(".")]
