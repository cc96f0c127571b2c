import numpy as np
import pandas as pd
import pytest

from multikernel._preprocessing.encoder import TableEncoder


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("levels", [["f", "m"], ["01", "1"]])
def test_encoder_reads_strings_as_categories(dtype, levels):
    table = pd.DataFrame(
        {"text": pd.Series([*levels, *levels, None], dtype=dtype), "number": pd.Series(range(5), dtype=object)}
    )
    encoder = TableEncoder.fit(table, [np.arange(2)], [])
    assert encoder.categories == {0: levels}
    np.testing.assert_array_equal(encoder.encode(table).T, [[0, 1, 0, 1, np.nan], range(5)])
