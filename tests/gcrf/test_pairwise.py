"""The pairwise likelihood against plain integration, and the weights that it recovers."""

import numpy as np
import pytest
from scipy.special import expit, roots_hermitenorm

from crfbench.gcrf import GCRFBC
from crfbench.gcrf.field import split
from crfbench.gcrf.inputs import unlabelled_data
from crfbench.gcrf.pairwise import PARTNERS, pair_weights

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

NODES, MASSES = roots_hermitenorm(150)


def log_chance(labels, mean, covariance):
    """Of one or two labels, of which any may be unknown, on a fine Gauss-Hermite grid."""
    grid = np.stack(np.meshgrid(*[NODES] * len(labels)), axis=-1)
    latent = mean + grid @ np.linalg.cholesky(covariance).T
    chances = np.nanprod(expit((2 * labels - 1) * latent), axis=-1)
    for _ in labels:
        chances = chances @ MASSES / MASSES.sum()
    return np.log(chances)


def conditional_likelihood(drawn):
    """With four outputs, every neighbour is a partner."""
    total = 0
    for row, kept, mean, covariance in drawn.instances():
        labels = drawn.labels[row, kept]

        def of(*cells, labels=labels, mean=mean, covariance=covariance):
            return log_chance(labels[[*cells]], mean[[*cells]], covariance[np.ix_(cells, cells)])

        for i in range(len(labels)):
            given = [of(i, j) - of(j) for j in range(len(labels)) if j != i and len(drawn.beta)]
            total += np.mean(given) if given else of(i)
    return total


def objective(drawn, method="pairwise", factor=1):
    model = GCRFBC.from_weights(factor * drawn.alpha, factor * drawn.beta, method=method)
    return model.objective(drawn.R, drawn.labels, drawn.S, null=drawn.null)


@pytest.mark.parametrize("layout", [{}, {"graphs": 0}, {"own_graphs": True, "null": 0.25, "unknown": 0.2}])
@pytest.mark.parametrize("scale", [0.04, 1, 100])
def test_objective_scores_each_label_given_its_neighbours(draw, layout, scale):
    drawn = draw(rows=6, scale=scale, **layout)
    assert objective(drawn) == pytest.approx(conditional_likelihood(drawn), 1e-5)


@pytest.mark.parametrize("logits", [1, 1e4])
def test_objective_becomes_nb_at_a_huge_scale(drawn, logits):
    drawn.R *= logits
    assert objective(drawn, factor=1e9) == pytest.approx(objective(drawn, "nb"), 1e-8)


def test_a_complete_graph_gives_few_pairs_and_no_hub():
    (batch,) = split(unlabelled_data(np.zeros((1, 100, 1)), np.ones((1, 100, 100)), None))
    paired = np.tril(pair_weights(batch)[0], -1) != 0
    assert (paired.sum(axis=0) + paired.sum(axis=1) == 2 * PARTNERS).all()


@pytest.mark.parametrize("own_graphs", [False, True])
def test_the_scale_is_recovered_where_the_bound_loses_it(draw, own_graphs):
    drawn = draw(rows=5000, outputs=8, own_graphs=own_graphs, scale=0.25)
    model = GCRFBC("pairwise").fit(drawn.R, drawn.labels, drawn.S)
    assert model.converged_
    assert model.alpha_.sum() == pytest.approx(drawn.alpha.sum(), rel=0.3)
    assert model.beta_.sum() == pytest.approx(drawn.beta.sum(), rel=0.3)
    assert GCRFBC("fast").fit(drawn.R, drawn.labels, drawn.S).alpha_.sum() > 2 * drawn.alpha.sum()
