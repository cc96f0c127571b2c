"""The field types and the base class of the config's schema."""

from collections.abc import Collection, Iterable
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from mklstudy.errors import format_suggestion

T = TypeVar("T")


def _wrap_scalar(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _parse_name_filter(value: Any) -> Any:
    return None if value in ("all", ["all"]) else _wrap_scalar(value)


ListOf = Annotated[list[T], BeforeValidator(_wrap_scalar)]
NonEmptyList = Annotated[list[T], BeforeValidator(_wrap_scalar), Field(min_length=1)]
SortedUniqueList = Annotated[NonEmptyList[T], AfterValidator(lambda values: sorted(set(values)))]
NameFilter = Annotated[list[str] | None, BeforeValidator(_parse_name_filter)]  # None means "all".
OpenUnitInterval = Annotated[float, Field(gt=0, lt=1)]
PositiveFraction = Annotated[float, Field(gt=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
IntAtLeastTwo = Annotated[int, Field(ge=2)]
SampleSize = Annotated[int, Field(ge=30)]


def check_known_names(names: Iterable[Any] | None, choices: Collection[str], kind: str) -> None:
    """Raise ValueError for the first of `names` that is not in `choices`. `kind` is the noun in the message."""
    for name in names or ():
        if name not in choices:
            raise ValueError(f"there is no {kind} {name!r}. {format_suggestion(str(name), choices)}")


class StrictModel(BaseModel):
    """Immutable settings that reject an unknown key, and suggest the closest known one."""

    # No defer_build: a deferred build reads its caller's locals, which crashes Python 3.13.0 in a comprehension.
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_known_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            check_known_names(data, cls.model_fields, "key")
        return data
