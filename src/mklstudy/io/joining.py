"""Concatenate the features of the main table and of its view files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mklstudy.errors import InputError
from mklstudy.io import pairwise
from mklstudy.io.column_types import DATES, LEFT_OUT, ColumnInference
from mklstudy.io.features import ColumnOptions, Features, read_features
from mklstudy.io.formats import ReadOptions
from mklstudy.io.header import Header, split_words
from mklstudy.io.limits import check_shape
from mklstudy.io.table import make_batches
from mklstudy.io.view_files import ViewMatch, align_rows, load_view, prefix_view_errors
from mklstudy.messages import format_examples

TABLE_VIEW = "table"  # It also denotes a table without views in --view-type.
MAX_CLINICAL_COLUMNS = 100
_CLINICAL_WORDS = frozenset({"age", "sex", "gender", "bmi", "stage", "smoker", "smoking", "ecog", "diagnosis"})


@dataclass(frozen=True)
class ViewFeatures:
    """The features of a view file. `pairwise_kind` is "distance" or "similarity" if it is a square matrix."""

    features: Features
    match: ViewMatch
    pairwise_kind: str | None = None


def read_view_features(
    path: Path, roles: Mapping[str, str], read_options: ReadOptions, options: ColumnOptions
) -> ViewFeatures:
    """Read one view file. `roles` has the names of the columns with a role, which are never features."""
    with prefix_view_errors(str(read_options.view), path):
        table, match = load_view(path, roles["id"], read_options)
        if match.is_square:
            matrix = pairwise.select_sample_columns(table, match.sample_ids)
            features, kind = pairwise.read_square_matrix(matrix, options.decimal)
            return ViewFeatures(features, match, kind)
        details = {name.casefold(): f"named like the table's {role} column" for role, name in roles.items()}
        keys = map(str.casefold, table.names)
        reserved = {index: ColumnInference(details[key], 0) for index, key in enumerate(keys) if key in details}
        return ViewFeatures(read_features(table, reserved, options, f"{read_options.view}."), match)


class JoinedFeatures:
    """The columns of all files, starting with those of the `main` table, and in the row order of that table.

    Attributes:
        names, inferences, used_indices: As in `Features`, with indices that count through all files.
        prefixes: For each view file, the prefix of its column names: the view's name if the file is a square matrix or
            shares a column name with another file, and otherwise "".
        values: (n_rows, n_used_columns)
        percent_columns: The columns of `values` that are written as percentages.
        views: The columns of `values` that belong to each view.
        covariates: The columns of `values` that are covariates. They form `covariate_view`, and no other view.
        file_columns: The columns of `values` that come from each view file, covariates included.
        remainder_view: The name of the view of the columns that the user assigned to none, if there is one.
    """

    def __init__(
        self, main: Features, view_files: Mapping[str, ViewFeatures], options: ColumnOptions, covariate_view: str
    ) -> None:
        self.main, self.view_files = main, view_files
        files = [main, *(view.features for view in view_files.values())]
        offsets = np.cumsum([0, *(len(file.names) for file in files)]).tolist()
        self._files = list(zip(offsets, files, strict=False))
        name_counts = Counter(name for file in files for name in set(filter(None, file.names)))
        self.names, self.prefixes = list(main.names), {}
        for name, view in view_files.items():
            has_conflict = any(name_counts[view.features.names[index]] > 1 for index in view.features.used_indices)
            self.prefixes[name] = f"{name}." if view.pairwise_kind or has_conflict else ""
            self.names += [self.prefixes[name] + column for column in view.features.names]
        self.inferences = {offset + i: value for offset, file in self._files for i, value in file.inferences.items()}
        self.used_indices = [offset + index for offset, file in self._files for index in file.used_indices]
        percent_indices = [offset + index for offset, file in self._files for index in file.percent_indices]
        self.percent_columns = np.searchsorted(self.used_indices, percent_indices).tolist()

        self._match_patterns(options.ignore, "--ignore")
        self._match_patterns(options.categorical, "--categorical")
        views = {name: self._match_patterns(patterns, f"view {name!r}") for name, patterns in options.views.items()}
        views |= {name: set(range(offsets[i], offsets[i + 1])) for i, name in enumerate(view_files, start=1)}
        self._check_used_columns()
        self.covariates = self._find_covariates(options.covariates)
        self.remainder_view: str | None = None
        columns_by_view = self._reindex_views(views)
        self.file_columns = {name: columns_by_view[name] for name in view_files}
        self.views = self._complete_views(columns_by_view, covariate_view)
        self.values = self._concatenate_columns() if view_files else main.values

    def _match_patterns(self, patterns: Sequence[str], role: str) -> set[int]:
        """Return the indices of the columns that `patterns` match. Raise InputError if a pattern matches none."""
        for pattern in patterns:
            if not any(file.pattern_matches.get(pattern) for _, file in self._files):
                raise Header(self.names).make_unknown_column_error(pattern, role)
        return {offset + index for offset, file in self._files for index in file.get_matches(patterns)}

    def _check_used_columns(self) -> None:
        if not self.used_indices:
            excluded = [(index, value) for index, value in sorted(self.inferences.items()) if value.read_as == LEFT_OUT]
            reasons = "; ".join(f"{self.names[index]!r}: {inference.detail}" for index, inference in excluded[:5])
            raise InputError(f"No usable column is left ({reasons or 'there are no others'}).")
        name_counts = Counter(self.names[index] for index in self.used_indices)
        if duplicates := [name for name, count in name_counts.items() if count > 1]:
            raise InputError(f"Several files have a column {format_examples(duplicates)}; rename it in one of them.")

    def _find_covariates(self, patterns: Sequence[str]) -> list[int]:
        """Return the columns of `values` that `patterns` match. Raise InputError if one matches no used column."""
        used_indices, covariates = set(self.used_indices), set[int]()
        for pattern in patterns:
            indices = self._match_patterns([pattern], "--covariates")
            if not indices & used_indices:
                inference, name = self.inferences[min(indices)], self.names[min(indices)]
                if inference.read_as != LEFT_OUT:
                    raise InputError(f"Column {name!r} cannot be both a covariate and the {inference.read_as}.")
                advice = " --site groups dates into batches." if inference.detail == DATES else ""
                raise InputError(f"Column {name!r} (--covariates) is left out: {inference.detail}.{advice}")
            covariates |= indices & used_indices
        if covariates == used_indices:
            raise InputError("Every usable column is in --covariates, so no view is left to improve on them.")
        return np.searchsorted(self.used_indices, sorted(covariates)).tolist()

    def _reindex_views(self, views: Mapping[str, set[int]]) -> dict[str, list[int]]:
        """Convert indices into `names` to columns of `values`. Raise InputError if a view is empty."""
        column_by_index, columns = {index: column for column, index in enumerate(self.used_indices)}, {}
        for name, indices in views.items():
            columns[name] = sorted(column_by_index[index] for index in indices if index in column_by_index)
            if not columns[name]:
                raise InputError(f"View {name!r} is empty: all its columns are left out, the target, site or groups.")
        return columns

    def _complete_views(self, views: dict[str, list[int]], covariate_view: str) -> dict[str, list[int]]:
        """Move the covariates to `covariate_view`, and add a view of the columns that are in none."""
        columns = dict(views)
        if covariates := set(self.covariates):
            if not covariates.issuperset(columns.get(covariate_view, ())):
                raise InputError(f"The view name {covariate_view!r} is reserved for --covariates; rename the view.")
            # A view that consists of covariates, such as a file of clinical variables, is replaced by theirs.
            columns = {name: rest for name, view in columns.items() if (rest := sorted(set(view) - covariates))}
            columns[covariate_view] = self.covariates
        if columns and (remainder := sorted(set(range(len(self.used_indices))).difference(*columns.values()))):
            self.remainder_view = self._name_remainder(remainder, {*views, *columns})
            columns[self.remainder_view] = remainder
        return columns

    def _name_remainder(self, columns: list[int], taken_names: set[str]) -> str:
        """Name the view of the `columns` that the user assigned to none."""
        words = (word for column in columns for word in split_words(self.names[self.used_indices[column]]))
        names = ["clinical"] if len(columns) <= MAX_CLINICAL_COLUMNS and not _CLINICAL_WORDS.isdisjoint(words) else []
        if {*columns, *self.covariates}.issuperset(range(len(self.main.used_indices))):
            names.append(TABLE_VIEW)
        names += ["remaining", *(f"remaining_{number}" for number in range(2, len(taken_names) + 2))]
        return next(name for name in names if name not in taken_names)

    def _concatenate_columns(self) -> np.ndarray:
        main, view_files = self.main, self.view_files
        check_shape(len(main.values), len(self.used_indices))
        values = np.empty((len(main.values), len(self.used_indices)))
        for rows in make_batches(*values.shape):
            blocks = [align_rows(view.features.values, view.match.row_indices[rows]) for view in view_files.values()]
            values[rows] = np.hstack([main.values[rows], *blocks])
        return values
