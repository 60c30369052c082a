"""Generated data and built graphs have one hash, whatever processor and BLAS compute them."""

import json
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from crfbench.data.named.generators import TargetSample
from crfbench.data.neighbours import on_exact_grid
from crfbench.problem import dense

PROGRAM = """
import json
import numpy as np
from scipy import sparse
from crfbench.data.loading import load
from crfbench.data.neighbours import nearest_neighbour_edges, scale_for_distances
from crfbench.problem import hash_arrays
from crfbench.spec import DataSpec

names = [
    "gcrf-sample", "hybrid-sample", "gcrfbc-sample", "sbm", "digits",
    "gcrf-sample:rows=50,features=3000", "gcrf-sample:rows=20,outputs=1500",
]
hashes = {name: load(DataSpec(source=name)).hash for name in names}
generator = np.random.default_rng(0)
tables = {
    "whole numbers": generator.integers(4, size=(700, 12)),
    "few columns, by a tree": generator.integers(40, size=(2500, 3)),
    "decimals": generator.normal(size=(700, 4)).round(1),
    "copies": generator.normal(size=(60, 21))[generator.integers(60, size=701)],
    "near copies": generator.normal(size=(60, 21)).repeat(11, axis=0) + generator.normal(0, 1e-8, (660, 21)),
    "words": sparse.csr_array(generator.random((700, 60)) < 0.1),
}
for name, table in tables.items():
    hashes[name] = hash_arrays(nearest_neighbour_edges(scale_for_distances(table), 5))
print(json.dumps(hashes))
"""
OLD_PROCESSOR = {
    "OPENBLAS_CORETYPE": "Nehalem",
    "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA",
}


def hashes_under(variables):
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], env=os.environ | variables)
    return json.loads(printed)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="It names x86-64 processors")
def test_an_old_processor_gives_the_same_hashes():
    assert hashes_under(OLD_PROCESSOR) == hashes_under({})


@pytest.mark.parametrize("stored", [np.array, sparse.csr_array])
@pytest.mark.parametrize("size", [1e-9, 1.0, 1e9])
def test_products_on_the_grid_are_the_same_in_any_order(stored, size):
    vectors = np.random.default_rng(0).normal(size, size, (30, 500))
    rounded = dense(on_exact_grid(stored(vectors)))
    np.testing.assert_allclose(rounded, vectors, rtol=0, atol=1e-6 * size)
    backwards = (rounded[:, None] * rounded)[..., ::-1].cumsum(axis=2)[..., -1]
    np.testing.assert_array_equal(rounded @ rounded.T, backwards)


@pytest.mark.parametrize("outputs", [1, 2, 3, 4, 9])
def test_a_sample_is_the_draw_that_dense_algebra_gives(outputs):
    table = TargetSample(rows=10, outputs=outputs, features=4, alpha=0.3, beta=2, signal=2).generate("sample")
    generator = np.random.default_rng(0)
    features, weights, noise = map(generator.standard_normal, [(10, 4), (4, outputs), (10, outputs)])
    laplacian = np.diag(table.structure.sum(axis=1)) - table.structure
    covariance = np.linalg.inv(2 * (0.3 * np.eye(outputs) + 2 * laplacian))
    expected = 2 * 0.3 * features @ weights @ covariance + noise @ np.linalg.cholesky(covariance).T
    np.testing.assert_array_equal(table.features, features)
    np.testing.assert_allclose(table.targets, expected, atol=1e-6)
