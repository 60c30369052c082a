from itertools import combinations

import numpy as np
import pytest
from scipy.stats import chi2_contingency
from scipy.stats.contingency import crosstab
from sklearn.metrics import mutual_info_score

from crfbench.stacking.graphs import GRAPHS, learn_graphs, normalised

GENERATOR = np.random.default_rng(0)
VALUES = GENERATOR.normal(size=(80, 2)) @ GENERATOR.normal(size=(2, 5)) + GENERATOR.normal(size=(80, 5))


def test_label_graphs_match_the_libraries_on_the_rows_that_know_both():
    labels = np.where(np.random.default_rng(1).random(VALUES.shape) < 0.2, np.nan, VALUES > 0)
    graphs = learn_graphs(["chi2", "information", "agreement"], labels, VALUES[..., None])
    for pair in combinations(range(5), 2):
        first, second = labels[~np.isnan(labels[:, pair]).any(axis=1)][:, pair].T
        chi2 = chi2_contingency(crosstab(first, second).count, correction=False).statistic / len(first)
        expected = [chi2, mutual_info_score(first, second), np.mean(first == second)]
        assert [graph[pair] for graph in graphs.values()] == pytest.approx(expected)


def test_correlations_keep_their_positive_part():
    predicted = VALUES[:, ::-1]
    graphs = learn_graphs(["correlation", "predictions"], VALUES, predicted[..., None])
    assert np.corrcoef(VALUES.T).min() < 0
    np.testing.assert_allclose(graphs["correlation"], np.corrcoef(VALUES.T).clip(0))
    np.testing.assert_allclose(graphs["predictions"], np.corrcoef(predicted.T).clip(0))


@pytest.mark.parametrize("name", sorted(GRAPHS.keys() - {"agreement"}))
def test_a_constant_output_has_no_edges_and_the_mean_degree_is_one(name):
    labels = np.column_stack([VALUES > 0, np.ones(80)])
    graph = normalised(learn_graphs([name], labels, 0.1 * labels[..., None])[name])
    assert not graph[-1].any()
    assert not graph.diagonal().any()
    assert graph.sum(axis=1).mean() == pytest.approx(1)
