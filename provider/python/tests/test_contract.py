"""The TypedDicts in `protocol` agree with the provider's Rust types.

A Rust test generates `contract.json` from those types, and fails when it is stale. Here both sides
are brought into one form, a `Type`, and compared.
"""

import copy
import json
import types
import typing
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from terraform_ansible import protocol
from terraform_ansible.protocol.events import Event
from terraform_ansible.protocol.settings import Settings

CONTRACT = json.loads(Path(__file__).with_name("contract.json").read_text())

SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


@dataclass
class Type:
    """One form that a value can take. A list of these stands for all the forms."""

    # It is a JSON type's name, `map`, `any`, or a constant in quotes.
    kind: str
    # The forms of each field of an object. A list or a map has its elements under `*`.
    parts: dict = field(default_factory=dict)
    required: frozenset = frozenset()


def from_python(hint):
    origin = typing.get_origin(hint)
    arguments = typing.get_args(hint)
    if hint in (typing.Any, object):
        return [Type("any")]
    if origin in (typing.Union, types.UnionType):
        return [form for argument in arguments for form in from_python(argument)]
    if origin is typing.Literal:
        return [Type(repr(value)) for value in arguments]
    if origin is list:
        return [Type("array", {"*": from_python(arguments[0])})]
    if origin is dict:
        return [Type("map", {"*": from_python(arguments[1])})]
    if typing.is_typeddict(hint):
        fields = {name: from_python(each) for name, each in typing.get_type_hints(hint).items()}
        return [Type("object", fields, hint.__required_keys__)]
    return [Type(SCALARS[hint])]


def from_schema(schema, definitions):
    if schema is True or schema.keys() <= {"description", "default"}:
        return [Type("any")]
    if "$ref" in schema:
        return from_schema(definitions[schema["$ref"].removeprefix("#/$defs/")], definitions)
    if options := schema.get("oneOf") or schema.get("anyOf"):
        return [form for option in options for form in from_schema(option, definitions)]
    if "const" in schema:
        return [Type(repr(schema["const"]))]
    if "enum" in schema:
        return [Type("null" if value is None else repr(value)) for value in schema["enum"]]
    if isinstance(schema["type"], list):
        options = [schema | {"type": kind} for kind in schema["type"]]
        return from_schema({"anyOf": options}, definitions)
    if schema["type"] == "array":
        return [Type("array", {"*": from_schema(schema["items"], definitions)})]
    if schema["type"] != "object":
        return [Type(schema["type"])]
    if schema.get("additionalProperties"):
        return [Type("map", {"*": from_schema(schema["additionalProperties"], definitions)})]
    properties = schema.get("properties", {})
    fields = {name: from_schema(each, definitions) for name, each in properties.items()}
    return [Type("object", fields, frozenset(schema.get("required", [])))]


def by_label(forms):
    """Among several objects, each is known by its constant field or else by its fields' names."""
    has_several_objects = sum(form.kind == "object" for form in forms) > 1
    labelled = {}
    for form in forms:
        label = form.kind
        if form.kind == "object" and has_several_objects:
            tags = [each[0].kind for each in form.parts.values() if is_constant(each)]
            label = "+".join(tags or sorted(form.parts))
        assert label not in labelled, f"two forms are both {label}"
        labelled[label] = form
    return labelled


def is_constant(forms):
    return len(forms) == 1 and forms[0].kind.startswith("'")


def disagreements(sent, read, path):
    """The ways in which what one side sends is not what the other side reads."""
    sent = by_label(sent)
    read = by_label(read)
    if "any" in read:
        return
    for label in sorted(sent.keys() ^ read.keys()):
        yield f"{path}: {label} is only {'sent' if label in sent else 'read'}"
    for label in sorted(sent.keys() & read.keys()):
        sent_parts = sent[label].parts
        read_parts = read[label].parts
        for name in sorted(sent_parts.keys() ^ read_parts.keys()):
            yield f"{path}.{name} is only {'sent' if name in sent_parts else 'read'}"
        for name in sorted(sent_parts.keys() & read_parts.keys()):
            if name in read[label].required and name not in sent[label].required:
                yield f"{path}.{name} is required, and not always sent"
            yield from disagreements(sent_parts[name], read_parts[name], f"{path}.{name}")


def python_events():
    """`Event` is one TypedDict for mypy's sake, but each event has just one of its keys."""
    [all_events] = from_python(Event)
    return [Type("object", {name: forms}, {name}) for name, forms in all_events.parts.items()]


def rust_side(name):
    return from_schema(CONTRACT[name], CONTRACT[name].get("$defs", {}))


def test_the_versions_agree():
    assert CONTRACT["version"] == protocol.VERSION


def test_python_sends_the_events_that_rust_reads():
    assert list(disagreements(python_events(), rust_side("event"), "event")) == []


def test_rust_sends_the_settings_that_python_reads():
    assert list(disagreements(rust_side("settings"), from_python(Settings), "settings")) == []


class Example(typing.TypedDict):
    count: int
    names: list[str] | None
    mode: typing.Literal["on", "off"]


EXAMPLE_SCHEMA = {
    "type": "object",
    "properties": {
        "count": {"type": "integer"},
        "names": {"type": ["array", "null"], "items": {"type": "string"}},
        "mode": {"type": "string", "enum": ["on", "off"]},
    },
    "required": ["count", "names", "mode"],
}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda schema: None, []),
        (lambda schema: schema["properties"].pop("count"), [".count is only read"]),
        (lambda schema: schema["properties"].update(new=True), [".new is only sent"]),
        (
            lambda schema: schema["required"].remove("mode"),
            [".mode is required, and not always sent"],
        ),
        (lambda schema: schema["properties"]["mode"]["enum"].pop(), [".mode: 'off' is only read"]),
        (lambda schema: schema["properties"]["names"]["type"].pop(), [".names: null is only read"]),
        (
            lambda schema: schema["properties"]["names"].update(items=True),
            [".names.*: any is only sent", ".names.*: string is only read"],
        ),
    ],
)
def test_the_comparison_notices_each_kind_of_difference(change, expected):
    schema = copy.deepcopy(EXAMPLE_SCHEMA)
    change(schema)
    assert list(disagreements(from_schema(schema, {}), from_python(Example), "")) == expected
