"""Made-up inputs on which a saved model checks itself. They hold no row of the user's data."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from crfbench.problem import UNLABELLED, Dataset, Graph, Model

_ROWS = 8
_FEWEST_VALUES = 5
"""The mean of a column with fewer would all but give them away."""
_DRIFT = 1e-4
_ALONE, _GIVEN = "answers", "answers given"


def make_probe(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """Random values with the mean and spread of each column, and zeros where the data is sparse."""
    sample = sparse.coo_array(data.features[rows[:1000]])
    values, width = np.nan_to_num(sample.data).astype(float), sample.shape[1]
    counts = np.bincount(sample.col, minlength=width)
    mean, square = (
        np.bincount(sample.col, power, width) / np.maximum(counts, 1) for power in (values, values**2)
    )
    generator = np.random.default_rng(0)
    drawn = mean + np.sqrt(np.maximum(square - mean**2, 0)) * generator.standard_normal((_ROWS, width))
    present = generator.random((_ROWS, width)) < counts / sample.shape[0]
    present &= counts >= _FEWEST_VALUES
    return (drawn * present).astype(data.features.dtype)


def answer_probe(model: Model, features: np.ndarray, like: Dataset, portable: bool) -> dict[str, np.ndarray]:
    """Predictions for the probe, whose rows form a ring if the model takes a graph.

    A model that is tied to its own graph answers for the first nodes of that. One that can use known outputs
    answers again given some, since nothing else shows the correlations that it learned.
    """
    rows = np.arange(len(features))
    data: Dataset
    if not portable:
        data, rows = like.revealing(rows[:0]), rows[: like.features.shape[0]]
    elif isinstance(like, Graph):
        ring = sparse.csr_array((np.ones(len(rows), np.float32), (rows, np.roll(rows, 1))))
        data = replace(
            like, features=features, adjacency=ring + ring.T, labels=np.full(len(rows), UNLABELLED)
        )
    else:
        data = replace(like, features=features, targets=np.full((len(rows), len(like.target_names)), np.nan))
    prediction = model.predict(data, rows)
    if prediction.given is None:
        return {_ALONE: prediction.values}
    known = np.array([0, 1, np.nan])[np.indices(prediction.values.shape).sum(axis=0) % 3]
    return {_ALONE: prediction.values, _GIVEN: prediction.given(known).values}


def answers_agree(answers: Mapping[str, np.ndarray], stored: Mapping[str, np.ndarray]) -> bool:
    """Whether a model still gives each kind of answer that it was saved with."""
    return all(
        name in answers
        and np.allclose(answers[name], stored[name], rtol=_DRIFT, atol=_DRIFT * np.abs(stored[name]).mean())
        for name in stored.keys() & {_ALONE, _GIVEN}
    )
