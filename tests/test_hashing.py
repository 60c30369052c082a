import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from crfbench.problem import hash_arrays
from crfbench.support.hashing import hash_bytes, hash_code

CODE = b"""
class Empty:
    pass

def scale(x, factor=0):
    if x:
        x *= factor
    return f"{x!r:>{factor}} #", [None, b"", 1.0]
"""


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


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"pass", b"'''A docstring.'''"),
        (b"    if x:", b"    'A docstring.'\n\n    if (x):  # A comment."),
        (b"\n", b"\r\n"),
    ],
)
def test_prose_and_layout_are_no_part_of_code(old, new):
    assert hash_code(CODE.replace(old, new)) == hash_code(CODE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"=0", b"=None"),
        (b"=0", b"=False"),
        (b"1.0", b"1"),
        (b"*=", b"+="),
        (b" #", b" # text"),
        (b"!r", b""),
        (b"    return", b"        return"),
        (b"def", b"broken"),
    ],
)
def test_any_other_edit_changes_the_hash_of_code(old, new):
    assert hash_code(CODE.replace(old, new)) != hash_code(CODE)


def test_code_has_the_same_hash_on_every_version_of_python():
    """A client and its workers compare theirs."""
    assert hash_code(CODE) == "dad79249ffa23a91"
