"""The vector exponential. `make test-generic` runs this for a processor with no AVX and no fused multiply-add."""

import numba
import numpy as np
import pytest

from crfbench.gnn.ops.simd import exp, load, store, tile_for
from crfbench.support.jit import _OPTIONS


@numba.njit(**_OPTIONS)  # as a kernel, but not kept: the cache would not see an edit in another package
def exp_in_place(tile, x):
    for start in range(0, x.size, len(tile)):
        left = x.size - start
        store(x, 0, start, left, exp(load(x, 0, start, left, tile)))


def vector_exp(values, lanes):
    result = np.array([values], np.float32)
    exp_in_place(tile_for(lanes), result)
    return result[0]


@pytest.mark.parametrize("lanes", [1, 8, 64])
def test_exp_is_right_to_the_last_bits_over_its_whole_range(lanes):
    x = np.linspace(-87, 87, 100_001, dtype=np.float32)
    np.testing.assert_allclose(vector_exp(x, lanes), np.exp(x.astype(float)), rtol=2e-7)


def test_exp_vanishes_below_its_range_and_keeps_nan():
    np.testing.assert_array_equal(vector_exp([-np.inf, -1e30, -88, 0, np.nan], 8), [0, 0, 0, 1, np.nan])
