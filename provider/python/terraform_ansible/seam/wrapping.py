"""Puts one wrapper around a method of Ansible's, and runs the hooks of all features inside it."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from terraform_ansible.seam import views
from terraform_ansible.seam.checks import Name
from terraform_ansible.seam.order import ORDER, rank

Given = ParamSpec("Given")
Returned = TypeVar("Returned")

Hook = Callable[..., Any]

# For each wrapped function of the standard library: the original, and its wrappers in order.
_standard_functions: dict[tuple[Any, str], tuple[Hook, list[Hook]]] = {}


class Call(Generic[Returned]):
    """One call of a wrapped method, as a hook gets it.

    Calling this object goes on to the inner hooks and to Ansible's own code. A keyword replaces the
    argument of that declared name. All other arguments pass through, whichever a release has.
    """

    def __init__(self, method: Method[..., Returned], hooks: Any, args: Any, kwargs: Any) -> None:
        self._method, self._hooks = method, hooks
        self.args: Sequence[Any] = args
        self.kwargs: dict[str, Any] = kwargs

    def __call__(self, **replaced: Any) -> Returned:
        method, args, kwargs = self._method, self.args, self.kwargs
        if replaced:
            args, kwargs = list(args), dict(kwargs)
            for name, value in replaced.items():
                position, real_name, _ = method.parameters[name]
                if position < len(args):
                    args[position] = value
                else:
                    kwargs[real_name] = value
        if not self._hooks:
            return method.original(*args, **kwargs)
        given = [
            args[position] if position < len(args) else kwargs.get(real_name, default)
            for position, real_name, default in method.parameters.values()
        ]
        *inner, (_, hook) = self._hooks
        result: Returned = hook(Call(method, inner, args, kwargs), *given)
        return result


class Method(Name, Generic[Given, Returned]):
    """A method that features hook into, for what Ansible's callbacks do not offer.

    `signature` names the parameters that a hook gets, as in `Class.method(self, host)`. A parameter
    that releases name differently has its names joined by `|`.
    """

    original: Callable[..., Returned]

    def __init__(self, module: str, signature: str, order: Sequence[str] = ORDER) -> None:
        path, _, parameters = signature.removesuffix(")").partition("(")
        super().__init__(module, path)
        self._declared = parameters.replace(",", " ").split()
        self._order = order
        # The innermost hook comes first. Each has its rank beside it.
        self.hooks: list[tuple[int, Callable[..., Returned]]] = []

    def exists(self) -> bool:
        return len(self.parameters) == len(self._declared)

    @functools.cached_property
    def parameters(self) -> dict[str, tuple[int, str, Any]]:
        """Maps each declared parameter to its position, name and default in this release."""
        real = inspect.signature(getattr(self.owner(), self.last_part)).parameters.values()
        return {
            names: (sys.maxsize if each.kind == each.KEYWORD_ONLY else at, each.name, each.default)
            for names in self._declared
            for at, each in enumerate(real)
            if each.name in names.split("|")
        }

    def around(self, hook: Callable[Concatenate[Call[Returned], Given], Returned]) -> None:
        """Adds a hook that makes the call itself, and so can change its arguments and result."""
        self._add(hook, hook)

    def before(self, hook: Callable[Given, None]) -> None:
        def run(call: Call[Returned], /, *args: Given.args, **kwargs: Given.kwargs) -> Returned:
            hook(*args, **kwargs)
            return call()

        self._add(hook, run)

    def after(self, hook: Callable[Given, None]) -> None:
        """Adds a hook that runs once the method has returned, and not if it has raised."""

        def run(call: Call[Returned], /, *args: Given.args, **kwargs: Given.kwargs) -> Returned:
            result = call()
            hook(*args, **kwargs)
            return result

        self._add(hook, run)

    def _add(self, hook: Hook, run: Callable[..., Returned]) -> None:
        if not self.hooks:
            self.original = getattr(self.owner(), self.last_part)

            @functools.wraps(self.original)
            def wrapper(*args: Any, **kwargs: Any) -> Returned:
                return Call(self, self.hooks, args, kwargs)()

            setattr(self.owner(), self.last_part, wrapper)
        ranked = [*self.hooks, (rank(hook, self._order), run)]
        self.hooks = sorted(ranked, key=lambda each: each[0])


def around_run(
    action: views.Action, hook: Callable[[Callable[[], Any], views.Action], Any]
) -> None:
    """Wraps the whole `run` of one action. `RUN_ACTION` is only the part in the base class."""
    wrap(action, "run", lambda run, *args, **kwargs: hook(lambda: run(*args, **kwargs), action))


def wrap(plugin: Any, name: str, wrapper: Hook) -> None:
    """Replaces a method of one object by `wrapper`, which gets the original as its first argument.

    Hooks call this function, so the wrappers of one object are layered in the order of those hooks.
    """
    setattr(plugin, name, wrapped(getattr(plugin, name), wrapper))


def wrap_standard(owner: Any, name: str, wrapper: Hook) -> None:
    """Does as `wrap` for a function of Python's standard library, in the declared order."""
    original, wrappers = _standard_functions.setdefault((owner, name), (getattr(owner, name), []))
    wrappers.append(wrapper)
    replacement = functools.reduce(wrapped, sorted(wrappers, key=rank), original)
    setattr(owner, name, replacement)
    # The standard library looks a function up in these sets to learn what it can do.
    for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if original in functions:
            functions.add(replacement)


def wrapped(original: Hook, wrapper: Hook) -> Hook:
    """Returns a function that passes for `original`, and calls `wrapper` with it."""

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    return replacement
