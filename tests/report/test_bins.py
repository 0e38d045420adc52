import numpy as np
import pytest

from typica.report.bins import bin_edges


@pytest.mark.parametrize("values", [[0], [3e38, 3e38], [-3e38, 3e38], [1, 1 + 2e-7], [1e-44]])
def test_bins_hold_any_finite_values(values):
    values = np.array(values, np.float32)
    edges = bin_edges(values, 30)
    assert (np.diff(edges) > 0).all()
    assert np.histogram(values, edges)[0].sum() == len(values)
