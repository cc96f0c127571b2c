"""Conversion of private objects to dicts for pickling, so that their classes can be moved and renamed.

An object becomes a dict of its fields, with its registered kind under the key `KIND`. The kinds and the stored
field names are the file format; the names and modules of the classes are not.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, TypeVar

KIND = "__kind__"
Class = TypeVar("Class", bound=type)

_CLASS_BY_KIND: dict[str, Any] = {}
_KIND_BY_CLASS: dict[type, str] = {}
_STORED_NAMES_BY_KIND: dict[str, Mapping[str, str]] = {}


def storable(kind: str, stored_names: Mapping[str, str] | None = None) -> Callable[[Class], Class]:
    """Return a decorator that registers a dataclass for `serialize` and `deserialize`.

    To store something other than the dataclass fields, a class defines `to_dict()` and the class method
    `from_dict(**items)`.

    Parameters
    ----------
    kind : str
        The identifier of the class in stored files. It must never change.
    stored_names : dict, optional
        Maps a field name to its name in stored files, where the two differ.
    """

    def register(cls: Class) -> Class:
        _CLASS_BY_KIND[kind], _KIND_BY_CLASS[cls] = cls, kind
        _STORED_NAMES_BY_KIND[kind] = stored_names or {}
        return cls

    return register


def serialize(value: Any) -> Any:
    """Return `value` with each storable object replaced by a dict, recursing into lists, tuples and dicts."""
    if type(value) not in _KIND_BY_CLASS:
        return _map_items(serialize, value)
    kind = _KIND_BY_CLASS[type(value)]
    if hasattr(value, "to_dict"):
        items = value.to_dict()
    else:
        items = {field.name: getattr(value, field.name) for field in fields(value)}
    return {KIND: kind, **apply_stored_names(serialize(items), _STORED_NAMES_BY_KIND[kind])}


def deserialize(value: Any) -> Any:
    """Invert `serialize`."""
    value = _map_items(deserialize, value)
    if type(value) is not dict or KIND not in value:
        return value
    kind = value.pop(KIND)
    cls = _CLASS_BY_KIND[kind]
    return getattr(cls, "from_dict", cls)(**revert_stored_names(value, _STORED_NAMES_BY_KIND[kind]))


def apply_stored_names(items: dict[str, Any], stored_names: Mapping[str, str]) -> dict[str, Any]:
    """Return `items` with each key that is in `stored_names` replaced by its stored name."""
    return {stored_names.get(name, name): item for name, item in items.items()}


def revert_stored_names(items: dict[str, Any], stored_names: Mapping[str, str]) -> dict[str, Any]:
    """Invert `apply_stored_names`."""
    return apply_stored_names(items, {stored_name: name for name, stored_name in stored_names.items()})


def _map_items(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: function(item) for key, item in value.items()}
    return type(value)(map(function, value)) if type(value) in (list, tuple) else value
