import numpy as np
import pandas as pd
import pytest

from mklstudy.user_data.reader import read_table


@pytest.fixture
def read_columns(tmp_path):
    """Return a function that reads a table of `noise`, `y` and the given columns, each tiled to 60 rows."""

    def read_columns(columns, separator=",", **options):
        all_columns = {"noise": np.random.default_rng(0).normal(size=60), "y": ["a", "b"]} | columns
        frame = pd.DataFrame({name: np.resize(cells, 60) for name, cells in all_columns.items() if cells is not None})
        frame.to_csv(tmp_path / "table.csv", index=False, sep=separator)
        return read_table(tmp_path / "table.csv", target="y", **options)

    return read_columns
