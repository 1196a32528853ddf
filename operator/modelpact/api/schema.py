"""The base of every API type: one declaration that pydantic and the API server both enforce."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, GetJsonSchemaHandler, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import CoreSchema, PydanticCustomError

Json = dict[str, Any]
_VALIDATIONS = "x-kubernetes-validations"


@dataclass(frozen=True)
class Rule:
    """A constraint between fields, in CEL for the API server and in Python for everyone else."""

    message: str
    cel: str | None
    holds: Callable[[Any], bool]
    field: str = ""

    def validation(self) -> Json:
        """Return the rule as an entry of x-kubernetes-validations."""
        path = {"fieldPath": f".{self.field}"} if self.field else {}
        return {"rule": self.cel, "message": self.message, **path}


def at_most_one(*fields: str, required: bool = False) -> Rule:
    """Make a rule that at most one of some fields is set, or with `required` exactly one."""
    names = [to_camel(field).replace("Api", "API") for field in fields]
    count = f"[{', '.join(f'has(self.{name})' for name in names)}].filter(given, given).size()"
    return Rule(
        f"set {'exactly' if required else 'at most'} one of {', '.join(names)}",
        f"{count} {'==' if required else '<='} 1",
        lambda self: int(required) <= sum(getattr(self, field) is not None for field in fields) <= 1,
    )


def ordered(low: str, high: str) -> Rule:
    """Make a rule that one field is not greater than another."""
    least, most = to_camel(low), to_camel(high)
    return Rule(
        f"{least} must not be greater than {most}",
        f"!has(self.{least}) || !has(self.{most}) || self.{least} <= self.{most}",
        lambda self: (
            None in (getattr(self, low), getattr(self, high)) or getattr(self, low) <= getattr(self, high)
        ),
        field=least,
    )


class Schema(BaseModel):
    """An immutable API type. It ignores unknown fields, as the CRD may be newer; the CLI forbids them."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        defer_build=True,
        protected_namespaces=(),
    )
    rules: ClassVar[tuple[Rule, ...]] = ()

    @model_validator(mode="after")
    def _check_rules(self) -> Self:
        for rule in self.rules:
            if not rule.holds(self):
                raise PydanticCustomError("rule", rule.message, {"field": rule.field})
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> Json:
        schema = handler(core)
        if validations := [rule.validation() for rule in cls.rules if rule.cel]:
            handler.resolve_ref_schema(schema)[_VALIDATIONS] = validations
        return schema

    def dump(self) -> Json:
        """Return JSON values under their API names, without nulls."""
        return self.model_dump(mode="json", exclude_none=True)

    def dump_non_default(self) -> Json:
        """Dump only what differs from the defaults, so that a field added later changes no hash."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with these fields changed. Raises TypeError for a name that is not a field."""
        if unknown := changes.keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {', '.join(sorted(unknown))}")
        return self.model_copy(update=changes)


@dataclass(frozen=True, eq=False)
class Keywords:
    """An annotation that adds keywords to a field's OpenAPI schema."""

    keywords: Json

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> Json:
        schema = handler(core)
        rules = [*schema.get(_VALIDATIONS, ()), *self.keywords.get(_VALIDATIONS, ())]
        return {**schema, **self.keywords, **({_VALIDATIONS: rules} if rules else {})}


def keyed_by(key: str) -> Keywords:
    """Return the annotation of a list that Kubernetes merges by this key."""
    return Keywords({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]})


def _names_differ(items: list[Any]) -> list[Any]:
    for name, count in Counter(item.name for item in items).items():
        if count > 1:
            raise ValueError(f"the name {name} is used {count} times")
    return items


def distinct(items: list[Any]) -> list[Any]:
    """Refuse a list that has an entry twice."""
    if len(set(items)) < len(items):
        raise ValueError("lists an entry twice")
    return items


KEYED = keyed_by("name")
UNIQUE = AfterValidator(_names_differ)
AS_SET = Keywords({"x-kubernetes-list-type": "set"}), AfterValidator(distinct)


def fingerprint(*parts: Any, length: int = 16) -> str:
    """Return a short, stable hash of JSON values."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:length]
