"""The coefficients of a saved linear model, by column of the user's table."""

from collections.abc import Iterator

import numpy as np
from pydantic import BaseModel
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge

from mklstudy.datasets.dataset import Dataset
from mklstudy.models.predictor import Predictor
from mklstudy.user_data.counts import DepthNormalizer
from multikernel.preparation import ViewScaler

_LINEAR_TYPES = (ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge)
_MIN_LINEAR_R2 = 0.99


class Coefficient(BaseModel):
    """The change in a model's linear predictor with one column, the others held constant.

    The model transforms a numeric column, by soft clipping and by square roots if it is skewed. Its coefficient is
    therefore the least-squares slope of the column's term over the training samples.

    Attributes:
        outcome: The class whose log odds change; None for a target without classes.
        per_unit: The change for one `unit` of a numeric column, or from `reference_level` to `level`.
        per_sd, sd: The change for one standard deviation of a numeric column, and that deviation; None for a level.
        unit: The unit of normalised counts; None for the unit of the user's table.
        level, reference_level: For a categorical column, the level and the most frequent one.
        is_linear: Whether the slope explains at least 99% of the term's variance.
    """

    column: str
    outcome: str | None
    per_unit: float
    per_sd: float | None = None
    sd: float | None = None
    unit: str | None = None
    level: str | None = None
    reference_level: str | None = None
    is_linear: bool = True


class Coefficients(BaseModel):
    """The non-zero coefficients of a linear model, after calibration.

    Attributes:
        scale: What they are changes in, such as "log odds of 'yes'" or "log hazard".
        is_logarithmic: Whether their exponentials are odds ratios or hazard ratios.
        n_zero_columns: The number of columns that the model does not use.
        terms: By decreasing standard deviation of the column's term.
    """

    scale: str
    is_logarithmic: bool
    n_zero_columns: int
    terms: list[Coefficient]


def compute_coefficients(predictor: Predictor, dataset: Dataset) -> Coefficients | None:
    """Return the coefficients of a `predictor` that was fitted on `dataset`; None unless it is linear."""
    if (weights := _combine_weights(predictor)) is None:
        return None
    task, scaler = dataset.task, predictor.scaler
    outcomes: list[str | None] = [*task.classes[-weights.shape[1] :]] or [None]
    normalizers = map(DepthNormalizer.from_schema, dataset.schema.get("counts", ()))
    units = {column: normalizer.unit for normalizer in normalizers for column in normalizer.columns.tolist()}
    X, used = scaler.transform(dataset.values), np.flatnonzero(weights.any(axis=1))
    used = used[np.argsort(scaler.sources_[used], kind="stable")]
    columns, starts = np.unique(scaler.sources_[used], return_index=True)
    ranked = []
    for column, features in zip(columns.tolist(), np.split(used, starts[1:]), strict=False):
        name, is_observed = dataset.columns[column], ~np.isnan(dataset.values[:, column])
        values, terms = dataset.values[is_observed, column], X[:, features][is_observed] @ weights[features]
        if len(values) and values.min() < values.max():
            for outcome, term in zip(outcomes, terms.T, strict=True):
                if name in dataset.categories:
                    entries = list(_compare_levels(name, outcome, values.astype(int), term, dataset.categories[name]))
                else:
                    entries = [_fit_slope(name, outcome, values, term, units.get(column))]
                ranked += [(float(term.std()), entry) for entry in entries if entry.per_unit]
    entries = [entry for _, entry in sorted(ranked, key=lambda pair: -pair[0])]
    log_odds = f"log odds of {outcomes[0]!r}" if len(outcomes) == 1 else "log odds of a class against the average class"
    return Coefficients(
        scale=task.select(
            classification=log_odds, regression=repr(dataset.schema.get("target")), survival="log hazard"
        ),
        is_logarithmic=task.select(classification=True, regression=False, survival=True),
        n_zero_columns=len(dataset.columns) - len({entry.column for entry in entries}),
        terms=entries,
    )


def _combine_weights(predictor: Predictor) -> np.ndarray | None:
    """Return the calibrated weights of the scaler's outputs, (n_features, n_outcomes); two classes have one outcome."""
    learners = [pair for pair in zip(predictor.base_learners, predictor.calibrator.weights, strict=True) if pair[1]]
    if not (learners and isinstance(predictor.scaler, ViewScaler)):
        return None
    if not all(type(learner.estimator) in _LINEAR_TYPES for learner, _ in learners):
        return None
    weights = np.zeros((len(predictor.scaler.sources_), len(np.atleast_2d(learners[0][0].estimator.coef_))))
    for learner, factor in learners:
        features = slice(None) if learner.columns is None else learner.columns
        weights[features] += factor * np.atleast_2d(learner.estimator.coef_).T
    return weights - weights.mean(axis=1, keepdims=True) if weights.shape[1] > 1 else weights


def _fit_slope(name: str, outcome: str | None, values: np.ndarray, term: np.ndarray, unit: str | None) -> Coefficient:
    sd = float(values.std(ddof=1))
    per_sd = float((values - values.mean()) / sd @ term / (len(values) - 1))
    is_linear = bool(per_sd**2 >= _MIN_LINEAR_R2 * term.var(ddof=1))
    return Coefficient(
        column=name, outcome=outcome, per_unit=per_sd / sd, per_sd=per_sd, sd=sd, unit=unit, is_linear=is_linear
    )


def _compare_levels(
    name: str, outcome: str | None, codes: np.ndarray, term: np.ndarray, levels: list[str]
) -> Iterator[Coefficient]:
    present_codes, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
    reference_row = first_rows[counts.argmax()]
    for code, row in zip(present_codes, first_rows, strict=True):
        if row != reference_row:
            difference, reference = term[row] - term[reference_row], levels[codes[reference_row]]
            yield Coefficient(
                column=name, outcome=outcome, per_unit=difference, level=levels[code], reference_level=reference
            )
