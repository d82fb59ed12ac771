"""Frozen dataclasses to JSON and back, by their type hints.

A missing key takes its field's default, so a record can gain fields and older files still open. A field
whose default is None is left out while it is None, unless the record's `null_keys` lists it.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

Record = TypeVar("Record")


def to_json(value: Any) -> Any:
    if is_dataclass(value):
        nulls = getattr(value, "null_keys", None) or ()
        items = ((f, getattr(value, f.name)) for f in fields(value) if f.name != "null_keys")
        return {
            f.name: to_json(v) for f, v in items if v is not None or f.default is not None or f.name in nulls
        }
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    return list(map(to_json, value)) if isinstance(value, list | tuple) else value


def from_json(kind: type[Record], content: Any) -> Record:
    """Raises TypeError or AttributeError for content of another shape."""
    record: Record = _revived(kind, content)
    return record


def _revived(hint: Any, content: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if content is None:
        return None
    if origin is UnionType:
        return _revived(arguments[0], content)
    if origin is tuple:
        return tuple(_revived(arguments[0], item) for item in content)
    if origin in (dict, Mapping):
        return {key: _revived(arguments[1], item) for key, item in content.items()}
    if not (isinstance(hint, type) and is_dataclass(hint)):
        return content
    hints = get_type_hints(hint)
    values = {key: _revived(hints[key], item) for key, item in content.items() if key in hints}
    if "null_keys" in hints:
        values["null_keys"] = tuple(key for key, item in content.items() if item is None)
    return hint(**values)
