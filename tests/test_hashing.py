import tracemalloc

import numpy as np
from scipy import sparse

from crfbench.hashing import hash_bytes
from crfbench.problem import hash_arrays


def test_a_sparse_matrix_is_hashed_with_wide_indices_and_no_copy_of_them():
    matrix = sparse.eye_array(1_000_000, format="csr", dtype=np.float32)
    indices = (part.astype(np.int64).tobytes() for part in (matrix.indices, matrix.indptr))
    expected = hash_bytes([b"(1000000, 1000000)float32", matrix.data.tobytes(), *indices])
    tracemalloc.start()
    found = hash_arrays(matrix)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == expected
    assert peak < matrix.indices.nbytes / 2
