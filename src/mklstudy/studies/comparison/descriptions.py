"""Text descriptions of the cross-validation splits and the model settings in stored results."""

from collections.abc import Mapping

from mklstudy.report.results import DatasetResults


def describe_splits(dataset: DatasetResults) -> str:
    """Describe the outer splits, such as "5 folds". `dataset` must have at least one result."""
    splits = dataset.first_result.folds
    n_repeats = len({split.repeat for split in splits})
    folds = f"{len(splits) // n_repeats} folds"
    return folds if n_repeats == 1 else f"{len(splits)} splits, which are {folds} drawn {n_repeats} times"


def describe_settings(settings: Mapping[str, object]) -> str:
    """Format a model's settings on one line. A custom model's settings may be nested JSON values."""
    return "; ".join(f"{key}: {_format_value(value, top_level=True)}" for key, value in settings.items() if value != {})


def _format_value(value: object, *, top_level: bool = False) -> str:
    if isinstance(value, dict):
        return f"({describe_settings(value)})"
    if isinstance(value, list):
        items = ", ".join(map(_format_value, value))
        return items if top_level else f"[{items}]"
    if value is None:
        return "none"
    return f"{value:g}" if isinstance(value, float) else str(value)
