"""Finds the golden files, and the types that read them. README.md says where the files come from."""

import importlib
import json
from functools import cache
from pathlib import Path

import pytest

import modelpact
from modelpact.api.schema import Schema

GOLDEN = Path(__file__).parent
PACKAGE = Path(modelpact.__file__).parent


def golden(pattern):
    """Parametrize a test's `path` with the files that match, of every format."""
    paths = sorted(GOLDEN.glob(f"format-*/{pattern}"))
    assert paths, pattern
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(GOLDEN)))


def load(path):
    return json.loads(path.read_text(encoding="utf-8"))


def subclasses(base):
    return {found for child in base.__subclasses__() for found in (child, *subclasses(child))}


@cache
def stored_types():
    """Return the product's schemas, with those of every module that declares a stored type."""
    for path in PACKAGE.rglob("*.py"):
        module = path.relative_to(PACKAGE.parent).with_suffix("")
        if module.parts[1] == "agent" or "agentapi.message" in path.read_text(encoding="utf-8"):
            importlib.import_module(".".join(module.parts).removesuffix(".__init__"))
    return {schema for schema in subclasses(Schema) if schema.__module__.startswith("modelpact.")}


def keys_of(schema):
    return {field.alias for field in schema.model_fields.values()}


@cache
def type_with(*keys, without=()):
    """Return the one type that has these JSON keys. Keys never change, while classes may be renamed."""
    matching = [
        schema
        for schema in stored_types()
        if keys_of(schema) >= set(keys) and keys_of(schema).isdisjoint(without)
    ]
    assert len(matching) == 1, f"the types with the keys {keys} are {matching}"
    return matching[0]
