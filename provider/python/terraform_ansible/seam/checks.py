"""The kinds of declaration, and how each is verified against the installed Ansible."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import inspect
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from ansible.release import __version__

# The major and the minor version of ansible-core.
ANSIBLE_RELEASE = tuple(int(part) for part in __version__.split(".")[:2])

# Each `Name` adds itself to this list, so none can be declared and left unverified.
DECLARED: list[Name] = []

View = TypeVar("View", bound=type)


class Name:
    """Something that `module` has, under a dotted `path` such as `Class.method`."""

    def __init__(self, module: str, path: str) -> None:
        self.module, self.path = module, path
        self.last_part = path.rpartition(".")[2]
        self.label = path if "." in path else f"{module}.{path}"
        DECLARED.append(self)

    def owner(self) -> Any:
        parents = self.path.split(".")[:-1]
        return functools.reduce(getattr, parents, importlib.import_module(self.module))

    def exists(self) -> bool:
        return hasattr(self.owner(), self.last_part)


class InstanceAttribute(Name):
    """An attribute that perhaps only instances have.

    Making an instance can be slow or have effects, so a method that uses the name counts as proof.
    """

    def exists(self) -> bool:
        return any(self.last_part in _names_in(ancestor) for ancestor in self.owner().__mro__)


class CalledMethod(Name):
    """A method that must take every call which `stub`, its declaration in a view, allows."""

    def __init__(self, module: str, path: str, stub: Callable[..., Any]) -> None:
        super().__init__(module, path)
        self._stub = stub

    def exists(self) -> bool:
        real = inspect.signature(getattr(self.owner(), self.last_part))
        ours = inspect.signature(self._stub).parameters.values()
        positional = [each for each in ours if each.kind != each.KEYWORD_ONLY]
        real.bind(*positional, **{each.name: each for each in ours if each not in positional})
        return all(
            each.kind == each.POSITIONAL_ONLY or each.name == real_name
            for each, real_name in zip(positional, real.parameters, strict=False)
        )


class WordInSource(Name):
    """A key or a name that is only to be seen in the text of `module`, which is not imported."""

    def exists(self) -> bool:
        spec = importlib.util.find_spec(self.module)
        if spec is None or spec.origin is None:
            return False
        source = Path(spec.origin).read_text(encoding="utf-8")
        # The word comes first in the pattern, since that makes the search many times faster.
        return re.search(rf"{self.path}\b(?<!\w{self.path})", source) is not None


def view_of(module: str, class_name: str) -> Callable[[View], View]:
    """Declares each member of the decorated view as a member of a class of Ansible's.

    Members that begin with `terraform_` are left out, because the provider itself sets them.
    """

    def declare(view: View) -> View:
        for name in inspect.get_annotations(view):
            if not name.startswith("terraform_"):
                InstanceAttribute(module, f"{class_name}.{name}")
        for name, member in vars(view).items():
            if inspect.isfunction(member) and not name.startswith("__"):
                CalledMethod(module, f"{class_name}.{name}", member)
        return view

    return declare


def missing(names: Iterable[Name]) -> list[Name]:
    """Returns those `names` that this Ansible lacks, or has with another signature."""
    return [name for name in names if not _is_verified(name)]


def _is_verified(name: Name) -> bool:
    try:
        return name.exists()
    except (ImportError, AttributeError, TypeError, ValueError):
        return False


@functools.cache
def _names_in(owner: type) -> set[str]:
    functions = filter(inspect.isfunction, vars(owner).values())
    return set(vars(owner)).union(*(inspect.unwrap(each).__code__.co_names for each in functions))
