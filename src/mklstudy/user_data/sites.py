"""Read and validate the column of --site."""

import shlex

import numpy as np

from mklstudy.errors import InputError
from mklstudy.io.batches import MIN_MEAN_BATCH_SIZE, MISSING_SITE, Batches, read_batches
from mklstudy.io.cells import Column
from mklstudy.messages import format_examples, pluralize


def read_sites(column: Column, *, is_literal: bool) -> Batches:
    """Return the sites. Raise InputError unless there are several, with at least two samples each on average."""
    sites, subject = read_batches(column, is_literal=is_literal), f"Column {column.name!r} (--site)"
    n_observed = len(sites.codes) - sites.n_missing
    if not n_observed:
        raise InputError(f"{subject} has no values.")
    if sites.n_named == 1:
        advice = "Omit --site."
        if sites.period and len(column.text.unique()) > len(sites.names):
            advice = f"Omit --site, or add --categorical {shlex.quote(column.name)} to make each value a batch."
        raise InputError(f"{subject} has a single {sites.period or 'site'}, {sites.names[0]!r}. {advice}")
    if 2 * sites.n_named > n_observed:
        raise InputError(
            f"{subject} has {sites.n_named:,} different values in {n_observed:,} rows, so there are too few samples to "
            "compare within a site. Name a coarser column; a measurement belongs in --covariates, and a subject in "
            "--groups."
        )
    return sites


def describe_sites(name: str, sites: Batches, class_labels: np.ndarray) -> tuple[str, list[str]]:
    """Return a message on the sites in the column `name`, and warnings. `class_labels` is the target as classes."""
    message = f"Column {name!r} gives {sites.n_named:,} sites ({format_examples(sites.names[: sites.n_named])})"
    if sites.period:
        message += f", one per {sites.period}: the shortest period with {MIN_MEAN_BATCH_SIZE} samples on average"
    warnings = []
    if sites.n_missing:
        count = pluralize(sites.n_missing, "sample")
        warnings.append(f"Column {name!r} (--site) is missing for {count}, which form the site {MISSING_SITE!r}.")
    if len(set(zip(sites.codes.tolist(), class_labels.tolist(), strict=True))) == len(sites.names):
        warnings.append(f"Column {name!r} (--site) determines the outcome, so the two cannot be told apart.")
    return f"{message}. It is not a predictor.", warnings
