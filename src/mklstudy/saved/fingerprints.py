"""Hashes with which a saved model detects its training samples in new data."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Self

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.errors import InputError
from mklstudy.io.identifiers import normalize_id_loosely
from mklstudy.messages import format_examples, pluralize
from mklstudy.quality_checks.sampling import subsample_evenly
from mklstudy.saved.sketches import Sketch, make_sketch, match_sketch
from mklstudy.user_data.new_samples import NewSamples

# The key of each field of `Fingerprints` in a saved model, in field order.
STORED_KEYS = ("parts", "rich", "rows", "ids", "groups", "named_rows", "sketches")

_MAX_COLUMNS = 2000  # Per view. More columns would not identify more samples.
# The bound on the probability that a new sample matches any identifying hash, assuming independent columns.
_MAX_LOG_PROBABILITY = np.log(1e-6)
_MIN_DISTINCT_FRACTION = 0.9
_MIN_MATCHES = 10
# Fewer near-duplicates than this number or fraction of a cohort may be false discoveries.
_MIN_NEAR_MATCHES, _MIN_NEAR_FRACTION = 3, 0.02


@dataclass(frozen=True)
class Fingerprints:
    """64-bit hashes and random projections of a training table.

    Attributes:
        column_sets: The indices of the columns that are hashed together: first the whole row, then each view.
        identifying_hashes: For each column set, the hashes of the rows that are too improbable to recur by chance.
        row_hashes: The sorted hashes of all whole rows.
        id_hashes, group_hashes: The hashes of the sample identifiers and of the group names.
        row_id_hashes: The hash of each whole row combined with that of its identifier.
        sketches: For each column set, the projection of its identifying rows. Empty for a model of format 2.
    """

    column_sets: list[np.ndarray]
    identifying_hashes: list[np.ndarray]
    row_hashes: np.ndarray
    id_hashes: np.ndarray
    group_hashes: np.ndarray
    row_id_hashes: np.ndarray
    sketches: list[Sketch | None] = field(default_factory=list)

    @classmethod
    def from_dataset(cls, dataset: Dataset, cv_groups: np.ndarray) -> Self:
        """Hash a training table. Equal rows are expected only within one of `cv_groups`."""
        views = [np.arange(len(dataset.columns)), *(dataset.views.values() if len(dataset.views) > 1 else ())]
        column_sets = [subsample_evenly(np.asarray(columns), _MAX_COLUMNS) for columns in views]
        identifying, sketches = [], []
        for columns in column_sets:
            rows = _select_identifying_rows(_canonicalize(dataset.values, columns), cv_groups)
            identifying.append(np.unique(_hash_rows(rows)))
            sketches.append(make_sketch(rows))
        row_hashes, id_hashes = _hash_rows(_canonicalize(dataset.values, column_sets[0])), _hash_names(dataset.ids)
        row_id_hashes = row_hashes[:0] if dataset.ids is None else np.sort(row_hashes ^ id_hashes)
        name_hashes = np.unique(id_hashes), np.unique(_hash_names(dataset.group_names))
        return cls(column_sets, identifying, np.sort(row_hashes), *name_hashes, row_id_hashes, sketches)

    def check_unseen(self, samples: NewSamples, mask: np.ndarray, *, names_reused: bool) -> None:
        """Raise `InputError` if a sample in `mask` was in the training set, or has a training identifier or group.

        `names_reused` (--new-samples) declares that equal identifiers and groups denote other samples, as do
        near-duplicates of training samples if they are at most half of the samples.
        """
        hashes = [_hash_rows(_canonicalize(samples.values, columns)) for columns in self.column_sets]
        seen = mask & np.any([np.isin(*pair) for pair in zip(hashes, self.identifying_hashes, strict=True)], axis=0)
        if np.array_equal(np.sort(hashes[0][mask]), self.row_hashes):
            seen = mask
        same_id = mask & _match_names(samples.ids, self.id_hashes)
        if same_id.any():
            same_row = same_id & np.isin(hashes[0] ^ _hash_names(samples.ids), self.row_id_hashes)
            if same_row.sum() >= max(_MIN_MATCHES, _MIN_DISTINCT_FRACTION * same_id.sum()):
                seen = seen | same_row
        if seen.any():
            raise InputError(
                f"The model was trained on {seen.sum():,} of these samples, whose values it recognises: "
                f"{_format_samples(samples, seen)}. They would bias the scores optimistically; remove them."
            )
        self._check_no_near_duplicates(samples, mask, allow_minority=names_reused)
        if not names_reused:
            _check_disjoint(samples.ids, same_id, "identifier", "samples")
            _check_disjoint(samples.groups, mask & _match_names(samples.groups, self.group_hashes), "group", "subjects")

    def _check_no_near_duplicates(self, samples: NewSamples, mask: np.ndarray, *, allow_minority: bool) -> None:
        for index, (columns, sketch) in enumerate(zip(self.column_sets, self.sketches, strict=False)):
            if sketch is None:
                continue
            is_near = np.zeros(len(mask), bool)
            is_near[mask] = match_sketch(sketch, _canonicalize(samples.values, columns)[mask])
            is_majority = 2 * is_near.sum() > mask.sum()
            # Distinct subjects can be near-duplicates in one view, so a minority counts only for the whole row.
            is_significant = index == 0 and is_near.sum() >= max(_MIN_NEAR_MATCHES, _MIN_NEAR_FRACTION * mask.sum())
            if is_majority or (is_significant and not allow_minority):
                advice = "" if is_majority else " If they are other subjects, add --new-samples."
                raise InputError(
                    f"The model was trained on near-duplicates of {is_near.sum():,} of these samples, such as "
                    f"replicates or the same values rounded: {_format_samples(samples, is_near)}. They would bias the "
                    f"scores optimistically; remove them.{advice}"
                )


def _check_disjoint(names: np.ndarray | None, is_shared: np.ndarray, name_noun: str, entity_noun: str) -> None:
    if names is not None and is_shared.any():
        shared = list(dict.fromkeys(names[is_shared]))
        raise InputError(
            f"The model's training table shares {pluralize(len(shared), name_noun)} with this one: "
            f"{format_examples(shared)}. If these are the same {entity_noun}, remove them; if they are other "
            f"{entity_noun} under the same names, add --new-samples."
        )


def _format_samples(samples: NewSamples, mask: np.ndarray) -> str:
    """Return examples of the samples in `mask`, by identifier or else by row number."""
    if samples.ids is not None and all(samples.ids[mask]):
        return format_examples(samples.ids[mask].tolist())
    row_numbers = np.flatnonzero(mask) + 1
    return f"row {', '.join(map(str, row_numbers[:5]))}{', ...' if len(row_numbers) > 5 else ''}"


def _match_names(names: np.ndarray | None, hashes: np.ndarray) -> np.ndarray:
    """Return the mask of the non-empty `names` whose hash is in `hashes`; a single False if `names` is None."""
    return np.zeros(1, bool) if names is None else np.isin(_hash_names(names), hashes) & (names != "")


def _canonicalize(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return `columns` as float32, which survives a change of file format, with one bit pattern for 0 and for NaN."""
    with np.errstate(over="ignore"):
        canonical = values[:, columns].astype(np.float32, order="C") + np.float32(0)
    canonical[np.isnan(canonical)] = np.nan
    return canonical


def _hash_bytes(items: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(blake2b(item, digest_size=8).digest() for item in items), "<u8")


def _hash_rows(values: np.ndarray) -> np.ndarray:
    return _hash_bytes(row.tobytes() for row in values.astype("<f4", copy=False))


def _hash_names(names: Iterable[str] | None) -> np.ndarray:
    return _hash_bytes(normalize_id_loosely(name).encode() for name in (() if names is None else names))


def _select_identifying_rows(values: np.ndarray, cv_groups: np.ndarray) -> np.ndarray:
    """Return the rows that identify a sample; none if rows of different groups are often equal."""
    observed = ~np.isnan(values).all(axis=1)
    values = values[observed]
    if len(np.unique(_hash_rows(values))) < _MIN_DISTINCT_FRACTION * len(np.unique(cv_groups[observed])):
        return values[:0]
    log_probability = np.zeros(len(values))
    for column in values.T:
        codes, counts = np.unique(column, return_inverse=True, return_counts=True)[1:]
        # The probability of a value that occurs once is estimated by the tie rate, which may be below 1 / n_samples.
        tie_rate = float(counts @ (counts - 1) + 1) / len(values) ** 2
        probabilities = np.where(counts > 1, counts / len(values), min(tie_rate, 1 / len(values)))
        probabilities[counts == max(counts.max(), 2)] = 1  # Modes, such as zero counts, are correlated across columns.
        log_probability += np.log(probabilities)[codes]
    return values[log_probability + np.log(len(values)) <= _MAX_LOG_PROBABILITY]
