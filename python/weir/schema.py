"""A table's schema, in the classes that deltalake has for it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias

from weir import _native

DataType: TypeAlias = "PrimitiveType | ArrayType | MapType | StructType"


class ArrowSchema(Protocol):
    def __arrow_c_schema__(self) -> object: ...


class _Json:
    """A part of a schema, which has a form in Delta's JSON."""

    def json(self) -> Any:
        raise NotImplementedError

    def to_json(self) -> str:
        return json.dumps(self.json(), separators=(",", ":"), ensure_ascii=False)


@dataclass
class PrimitiveType(_Json):
    """A type without parts, such as `long`, `string` or `decimal(10,2)`."""

    type: str

    def json(self) -> str:
        return self.type

    def __repr__(self) -> str:
        return f'PrimitiveType("{self.type}")'


@dataclass(init=False)
class ArrayType(_Json):
    element_type: DataType
    contains_null: bool
    type = "array"

    def __init__(self, element_type: "DataType | str", contains_null: bool = True) -> None:
        self.element_type, self.contains_null = _type_of(element_type), contains_null

    def json(self) -> dict[str, Any]:
        return {
            "type": "array",
            "elementType": self.element_type.json(),
            "containsNull": self.contains_null,
        }


@dataclass(init=False)
class MapType(_Json):
    key_type: DataType
    value_type: DataType
    value_contains_null: bool
    type = "map"

    def __init__(
        self,
        key_type: "DataType | str",
        value_type: "DataType | str",
        value_contains_null: bool = True,
    ) -> None:
        self.key_type, self.value_type = _type_of(key_type), _type_of(value_type)
        self.value_contains_null = value_contains_null

    def json(self) -> dict[str, Any]:
        return {
            "type": "map",
            "keyType": self.key_type.json(),
            "valueType": self.value_type.json(),
            "valueContainsNull": self.value_contains_null,
        }


@dataclass(init=False)
class Field(_Json):
    """A column, or a field of a struct."""

    name: str
    type: DataType
    nullable: bool
    metadata: dict[str, Any]

    def __init__(
        self,
        name: str,
        type: "DataType | str",
        nullable: bool = True,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        self.name, self.type, self.nullable = name, _type_of(type), nullable
        self.metadata = dict(metadata or {})

    def json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "type": self.type.json(),
            "nullable": self.nullable,
            "metadata": self.metadata,
        }

    def __repr__(self) -> str:
        return f"Field({self.name}, {self.type!r}, nullable={self.nullable})"


@dataclass(init=False)
class StructType(_Json):
    fields: list[Field]
    type = "struct"

    def __init__(self, fields: Sequence[Field]) -> None:
        self.fields = list(fields)

    @classmethod
    def from_json(cls, schema_json: str) -> Self:
        return cls(_fields_of(json.loads(schema_json)))

    def json(self) -> dict[str, Any]:
        return {"type": "struct", "fields": [field.json() for field in self.fields]}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.fields!r})"


class Schema(StructType):
    """A table's columns. `pyarrow.schema` and `polars.Schema` take it as it is."""

    @classmethod
    def from_arrow(cls, data_type: ArrowSchema) -> Self:
        return cls.from_json(_native.delta_schema(data_type))

    def to_arrow(self) -> Self:
        return self

    def __arrow_c_schema__(self) -> object:
        return _native.arrow_schema(self.to_json())

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    def type_name(self, column: str) -> str | None:
        """The type of the column with this name, in any letter case."""
        return next(
            (own.type.type for own in self.fields if own.name.lower() == column.lower()), None
        )


def _fields_of(struct: Mapping[str, Any]) -> list[Field]:
    return [
        Field(own["name"], _type_of(own["type"]), own.get("nullable", True), own.get("metadata"))
        for own in struct["fields"]
    ]


def _type_of(given: "DataType | str | Mapping[str, Any]") -> DataType:
    """From a type, its name, or its JSON."""
    if isinstance(given, str):
        return PrimitiveType(given)
    if not isinstance(given, Mapping):
        return given
    match given["type"]:
        case "struct":
            return StructType(_fields_of(given))
        case "array":
            return ArrayType(_type_of(given["elementType"]), given.get("containsNull", True))
        case "map":
            parts = _type_of(given["keyType"]), _type_of(given["valueType"])
            return MapType(*parts, given.get("valueContainsNull", True))
    return PrimitiveType(given["type"])
