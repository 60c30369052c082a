"""Saving by declared fields, on classes made for the purpose."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

from crfbench.problem import Matrix
from crfbench.support.state import restore, saved, to_state


@dataclass
class Part:
    kind = "plain"

    graph_: Matrix = saved("nodes", "nodes", init=True)


@dataclass
class Special(Part):
    kind = "special"


@dataclass
class Whole:
    weights: np.ndarray = saved("nodes")
    parts: list[Part] = saved()


def state_of(*parts):
    whole = Whole()
    whole.weights, whole.parts = np.arange(3.0), list(parts)
    return to_state(whole)


def test_each_part_comes_back_as_its_own_kind():
    state = state_of(Part(np.ones((3, 3))), Special(sparse.eye_array(3, format="csr")))
    assert list(state["parts"][0]) == ["kind", "graph"]
    whole = Whole()
    restore(whole, state, {})
    assert [type(part) for part in whole.parts] == [Part, Special]
    np.testing.assert_array_equal(whole.parts[1].graph_.toarray(), np.eye(3))


def test_an_axis_has_one_length_in_an_object_and_its_parts():
    with pytest.raises(
        ValueError, match=r"model.parts.0.graph has the shape \(2, 2\), and must have \(3, 3\)"
    ):
        restore(Whole(), state_of(Part(np.eye(2))), {})


def test_a_subclass_without_a_kind_is_not_saved_as_its_parent():
    class Unnamed(Part):
        pass

    with pytest.raises(TypeError, match="Unnamed needs a `kind`"):
        state_of(Unnamed(np.eye(3)))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"indices": np.array([0, 1, 3])}, "outside the 3 columns"),
        ({"indices": np.array([0, -1, 2])}, "outside the 3 columns"),
        ({"indices": np.array([0, 1])}, "indices has the shape"),
        ({"indptr": np.array([0, 9, 2, 3])}, "indptr must rise"),
        ({"indptr": np.array([0, 1, 2, 9])}, "indptr must rise"),
        ({"columns": 4}, r"shape \(3, 4\)"),
    ],
)
def test_a_damaged_sparse_matrix_is_refused(damage, cause):
    state = state_of(Part(sparse.eye_array(3, format="csr")))
    state["parts"][0]["graph"] |= damage
    with pytest.raises(ValueError, match=cause):
        restore(Whole(), state, {})
