"""The versioned pickle state of an estimator."""

from inspect import Parameter, signature
from typing import Any, ClassVar, Self

from multikernel._serialization.format_2 import migrate_format_2
from multikernel._serialization.migration import migrate_format_1
from multikernel._serialization.registry import apply_stored_names, deserialize, revert_stored_names, serialize

FORMAT_VERSION = 3
_FORMAT_KEY = "multikernel_format"


class SerializableMixin:
    """Pickles an estimator as its parameters and its serialized attributes.

    Private classes among the attributes must be `storable`. Attribute names, including private ones, are part of
    the file format. To rename an attribute, map its new name to the stored one in `_stored_names`. To change its
    meaning, increment FORMAT_VERSION and migrate the old state.
    """

    _stored_names: ClassVar[dict[str, str]] = {}

    def __getstate__(self) -> dict[str, Any]:
        state = self._get_state()
        parameters = {name: state.pop(name) for name in signature(type(self)).parameters if name in state}
        attributes = apply_stored_names(serialize(state), self._stored_names)
        return {_FORMAT_KEY: FORMAT_VERSION, "parameters": parameters, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version, parameters = state.get(_FORMAT_KEY, 1), signature(type(self)).parameters
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored by a later release of multikernel, in format {version}. "
                f"This release supports formats up to {FORMAT_VERSION}: upgrade it to load the model."
            )
        if version == 1:
            state = migrate_format_1(state, parameters)
        if version <= 2:
            state = migrate_format_2(state)
        defaults = {name: param.default for name, param in parameters.items() if param.default is not Parameter.empty}
        attributes = revert_stored_names(deserialize(state["attributes"]), self._stored_names)
        vars(self).update(defaults | state["parameters"] | attributes)

    def __copy__(self) -> Self:
        estimator = object.__new__(type(self))
        vars(estimator).update(vars(self))
        return estimator

    def _get_state(self) -> dict[str, Any]:
        """Return a new dict of the parameters and attributes to pickle."""
        return dict(vars(self))
