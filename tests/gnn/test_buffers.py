import weakref

import numpy as np
import pytest
import torch

from crfbench.data.loading import load
from crfbench.gnn.ops import calling, reusing_buffers
from crfbench.problem import Training
from crfbench.registry import TASKS
from crfbench.spec import DataSpec, Runtime


@pytest.fixture
def taken(monkeypatch):
    """Every buffer counts as large. Gives weak references to the memory behind each, in order."""
    references, take = [], calling._take_buffer

    def watched(spares, size):
        references.append(weakref.ref(memory := take(spares, size)))
        memory.fill(255)  # NaN, which would spread from a cell that is read before it is written
        return memory

    monkeypatch.setattr(calling, "_LARGE_BYTES", 1)
    monkeypatch.setattr(calling, "_take_buffer", watched)
    return references


def buffer(rows):
    return calling.empty(torch.empty(0), rows, 4)


def test_the_smallest_freed_buffer_that_fits_is_reused(taken):
    with reusing_buffers():
        held = [buffer(rows) for rows in (300, 200, 100)]
        held.clear()
        buffer(150)
        assert taken[3]() is taken[1]() is not None


@pytest.mark.parametrize("view", [lambda x: x[1:], torch.Tensor.detach, lambda x: x.numpy()[1:]])
def test_a_buffer_is_not_reused_while_a_view_of_it_lives(taken, view):
    with reusing_buffers():
        kept = view(buffer(100).fill_(1))
        buffer(100).fill_(2)
        assert (kept == 1).all()


def test_spare_buffers_are_released_when_outgrown_and_at_the_end(taken):
    with reusing_buffers():
        buffer(100)
        kept, _ = buffer(200).fill_(1), buffer(50)
        del _
        assert [each() is not None for each in taken] == [False, True, True]
    assert [each() is not None for each in taken] == [False, True, False]
    assert (kept == 1).all()


@pytest.mark.parametrize(
    ("name", "changes"),
    [("crf-gcn-nn", {}), ("crf-gat-gaussian", {}), ("crf-plus", {}), ("gcn", {"batch_size": 16})],
)
def test_training_reuses_buffers_and_gives_the_same_result(request, name, changes):
    graph, entry = load(DataSpec(source="sbm:nodes=300,features=16")), TASKS["node"].model(name)

    def predicted():
        model = entry.build(entry.params("", {"epochs": 5, **changes}))
        model.fit(Training(graph, np.arange(30), np.arange(30, 150), 0, Runtime()))
        return model.predict(graph, np.arange(150, 300)).values

    expected = predicted()
    taken = request.getfixturevalue("taken")
    np.testing.assert_allclose(predicted(), expected, atol=1e-6)
    distinct = set(map(id, taken))  # weakref.ref gives the same reference for the same memory
    assert len(distinct) < len(taken) / 2
