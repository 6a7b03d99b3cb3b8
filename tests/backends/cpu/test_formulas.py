"""Compiled formulas against the same code run by NumPy."""

import numpy as np
import pytest
from formula_cases import EVERY_INSTRUCTION, formula_case
from numpy.testing import assert_allclose, assert_array_equal

from steadyrank.backends.formulas import Formula


@pytest.mark.parametrize("count", [0, 1, 15, 16, 17, 1000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_it_is_numpys_answer(count, dtype):
    table, cols, cells, expected = formula_case(count, dtype)
    assert_allclose(EVERY_INSTRUCTION(table, cols, *cells), expected, rtol=2e-5, atol=1e-6)


def test_a_cell_does_not_depend_on_its_company():
    table, cols, cells, _ = formula_case(50, float)
    whole = EVERY_INSTRUCTION(table, cols, *cells)
    assert_array_equal(EVERY_INSTRUCTION(table, cols[3::9], *cells[:, 3::9]), whole[:, 3::9])


def test_columns_broadcast_along_lines():
    table, _, cells, _ = formula_case(70, float)
    found = EVERY_INSTRUCTION(table, np.arange(7)[:, None], *cells.reshape(2, 7, 10))
    assert_array_equal(found.reshape(4, -1), EVERY_INSTRUCTION(table, np.arange(70) // 10, *cells))


def test_logarithms_and_exponentials_over_the_range_of_single_precision():
    table, cols, _, _ = formula_case(2001, float)
    sizes, powers = (
        np.geomspace(1e-37, 1e38, 2001, dtype=np.float32),
        np.linspace(-86, 86, 2001, dtype=np.float32),
    )
    logs, exponentials = Formula(lambda _, x, y: (np.log(x), np.exp(y)))(table, cols, sizes, powers)
    assert_allclose(logs, np.log(sizes, dtype=float), rtol=3e-7, atol=1e-7)
    assert_allclose(exponentials, np.exp(powers, dtype=float), rtol=1e-6)


def test_a_branch_on_a_cell_is_refused():
    table, cols, cells, _ = formula_case(20, float)
    with pytest.raises(TypeError, match=r"np\.where"):
        Formula(lambda _, x: (x if x > 0 else -x,))(table, cols, cells[0])
