import numpy as np
import pytest
import torch
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits
from torch.autograd import gradcheck
from torch.nn.functional import cosine_similarity, leaky_relu

from crfbench.gnn.device import reproducibly
from crfbench.gnn.ops import (
    aggregate,
    attend,
    crf_weights,
    dropout,
    dropout_matmul,
    elu,
    matmul,
    mean_field,
    smooth,
    sparse_dropout,
)
from crfbench.gnn.ops.pattern import Coupling, Pattern
from crfbench.spec import Runtime

ROWS, COLUMNS = 6, 9


@pytest.fixture
def pattern(device):
    """Rectangular, with an empty row and a full one."""
    torch.manual_seed(0)
    mask = np.random.default_rng(0).random((ROWS, COLUMNS)) < 0.4
    mask[2], mask[4] = False, True
    matrix = sparse.csr_array(mask)
    return Pattern.of_csr(matrix.indptr, matrix.indices, COLUMNS, device)


def random(pattern, *shape):
    return torch.randn(shape, dtype=torch.float64, device=pattern.indptr.device, requires_grad=True)


def edges_of(pattern):
    return list(enumerate(zip(pattern.targets.tolist(), pattern.sources.tolist(), strict=True)))


@pytest.mark.parametrize(
    ("heads", "channels"), [(1, 1), (1, 7), (1, 8), (1, 70), (3, 5), (8, 8), (6, 4), (16, 8), (2, 70)]
)
def test_aggregate_is_a_weighted_sum_with_right_gradients(pattern, heads, channels):
    weights, x = random(pattern, pattern.edges, heads), random(pattern, COLUMNS, heads * channels)
    expected = x.new_zeros(ROWS, heads, channels)
    for edge, (i, j) in edges_of(pattern):
        expected[i] += weights[edge, :, None] * x[j].view(heads, channels)
    torch.testing.assert_close(aggregate(pattern, weights, x), expected.flatten(1))
    bias = random(pattern, heads * channels)
    torch.testing.assert_close(aggregate(pattern, weights, x, bias), expected.flatten(1) + bias)
    assert gradcheck(
        lambda *given: aggregate(pattern, *given), (weights, x, bias), fast_mode=True, nondet_tol=1e-10
    )


@pytest.mark.parametrize(("heads", "channels"), [(1, 7), (8, 8), (3, 5), (16, 8), (2, 70)])
@pytest.mark.parametrize("rate", [0, 0.4])
def test_attention_is_a_softmax_over_each_rows_edges(device, heads, channels, rate):
    mask = (np.random.default_rng(0).random((ROWS, COLUMNS)) < 0.4) | np.eye(ROWS, COLUMNS, dtype=bool)
    matrix = sparse.csr_array(mask)
    pattern = Pattern.of_csr(matrix.indptr, matrix.indices, COLUMNS, device)
    ends, z = random(pattern, COLUMNS, 2 * heads), random(pattern, COLUMNS, heads * channels)

    keep = seeded(dropout, z.new_ones(pattern.edges, heads), rate, True)
    for row, found in enumerate(seeded(attend, pattern, ends, z, rate, True)):
        own = pattern.targets == row
        sources = pattern.sources[own]
        shares = leaky_relu(ends[row, :heads] + ends[sources, heads:], 0.2).softmax(0) * keep[own]
        torch.testing.assert_close(found, (shares.repeat_interleave(channels, 1) * z[sources]).sum(0))
    assert gradcheck(
        lambda *given: seeded(attend, pattern, *given, rate, True),
        (ends, z),
        fast_mode=True,
        nondet_tol=1e-10,
    )


def random_coupling(pattern, channels, similarity, normalised):
    shapes = {"log_alpha": (), "log_beta": (), "offsets": (pattern.edges, 1)}
    shapes |= {
        "cosine": {"log_sigma": ()},
        "product": dict.fromkeys(["query", "key"], (channels, channels)),
    }.get(similarity, {})
    tensors = {name: random(pattern, *shape) / channels for name, shape in shapes.items()}
    return Coupling(**tensors, normalised=normalised)


def has_right_gradients(operation, x, coupling):
    given = {name: value for name, value in coupling._asdict().items() if torch.is_tensor(value)}

    def call(x, *values):
        return operation(x, coupling._replace(**dict(zip(given, values, strict=True))))

    return gradcheck(call, (x, *given.values()), fast_mode=True, nondet_tol=1e-10)


@pytest.mark.parametrize("channels", [1, 7, 70])
@pytest.mark.parametrize("similarity", ["cosine", "product", None])
@pytest.mark.parametrize("normalised", [False, True])
def test_the_crf_weights_are_g_over_its_sum_and_the_neighbours_part(
    pattern, channels, similarity, normalised
):
    x, coupling = (
        random(pattern, COLUMNS, channels),
        random_coupling(pattern, channels, similarity, normalised),
    )
    log_g, alpha, beta = coupling.offsets[:, 0].clone(), coupling.log_alpha.exp(), coupling.log_beta.exp()
    for edge, (i, j) in edges_of(pattern):
        if similarity == "cosine":
            log_g[edge] += cosine_similarity(x[i], x[j], 0) / coupling.log_sigma.exp() ** 2
        if similarity == "product":
            log_g[edge] += (x[i] @ coupling.query) @ (x[j] @ coupling.key)
    shares, gate = crf_weights(pattern, x, coupling)
    for row in range(ROWS):
        g = log_g[pattern.targets == row].exp()
        torch.testing.assert_close(shares[pattern.targets == row, 0], g / g.sum())
        mass = beta * (g / g.sum() if normalised else g).sum()
        torch.testing.assert_close(gate[row, 0], mass / (alpha + mass))
    assert has_right_gradients(lambda *given: crf_weights(pattern, *given), x, coupling)


@pytest.mark.parametrize("degree", [1, 15, 16, 17, 100])
@pytest.mark.parametrize("level", [-1000, 0, 1000])
def test_the_crf_weights_in_single_precision_at_any_degree_and_level(device, degree, level):
    pattern = Pattern.of_csr(np.arange(4) * degree, np.zeros(3 * degree), 3, device)
    torch.manual_seed(0)
    scores, grad = 20 * torch.randn(2, 3 * degree, 1, device=device)
    zero, x = scores.new_zeros(()), scores.new_ones(3, 1)

    def reference(scores):
        return scores.view(3, -1).softmax(1).view(-1, 1), scores.view(3, -1).logsumexp(1, True).sigmoid()

    (values, grads), (expected, expected_grads) = (
        torch.autograd.functional.vjp(each, scores + level, (grad, x))
        for each in (lambda scores: crf_weights(pattern, x, Coupling(zero, zero, offsets=scores)), reference)
    )
    torch.testing.assert_close(values, expected, rtol=1e-5, atol=1e-37)
    torch.testing.assert_close(grads, expected_grads, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("similarity", ["cosine", "product", None])
def test_smoothing_is_the_mean_field_of_the_crf_weights(pattern, similarity):
    nested = Pattern(pattern.indptr, pattern.sources % ROWS, COLUMNS)
    steps, x = [nested, nested.leading(5, ROWS)], random(pattern, COLUMNS, 70)
    coupling = random_coupling(pattern, 70, similarity, normalised=False)
    torch.testing.assert_close(
        smooth(steps, x, coupling), mean_field(steps, *crf_weights(nested, x, coupling), x)
    )
    assert has_right_gradients(lambda *given: smooth(steps, *given), x, coupling)


@pytest.mark.parametrize("channels", [5, 70])
def test_mean_field_on_shrinking_patterns(pattern, channels):
    nested = Pattern(pattern.indptr, pattern.sources % ROWS, COLUMNS)
    shares, gate, x = (
        random(pattern, pattern.edges, 1),
        random(pattern, ROWS, 1),
        random(pattern, COLUMNS, channels),
    )
    steps = [nested, nested.leading(5, ROWS)]
    h = x
    for step in steps:
        h = torch.lerp(x[: step.rows], aggregate(step, shares[: step.edges], h), gate[: step.rows])
    torch.testing.assert_close(mean_field(steps, shares, gate, x), h)
    assert gradcheck(
        lambda *inputs: mean_field(steps, *inputs), (shares, gate, x), fast_mode=True, nondet_tol=1e-10
    )
    assert gradcheck(
        lambda x: mean_field(steps, shares.detach(), gate.detach(), x), x, fast_mode=True, nondet_tol=1e-10
    )


def test_elu(pattern):
    x = random(pattern, 5, 7)
    torch.testing.assert_close(elu(x * 1), torch.nn.functional.elu(x))
    assert gradcheck(lambda x: elu(x * 1), x)
    extremes = torch.tensor([[-torch.inf, -100, -87, -1e-3, 0, 100, torch.inf, torch.nan]], device=x.device)
    torch.testing.assert_close(elu(extremes.clone()), torch.nn.functional.elu(extremes), equal_nan=True)


def test_matmul(pattern):
    a, b = random(pattern, 6, 4), random(pattern, 4, 3)
    torch.testing.assert_close(matmul(a, b), a @ b)
    assert gradcheck(matmul, (a, b))


def test_strided_inputs_are_read_by_value(pattern):
    weights, x = random(pattern, pattern.edges, 1), random(pattern, 7, COLUMNS).T
    torch.testing.assert_close(aggregate(pattern, weights, x), aggregate(pattern, weights, x.contiguous()))


def test_a_tensor_that_is_too_short_never_reaches_a_kernel(pattern):
    with pytest.raises(ValueError, match="needs 9 rows"):
        aggregate(pattern, random(pattern, pattern.edges, 1), random(pattern, COLUMNS - 1, 4))


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_keeps_the_mean_and_its_masks_are_independent(device, rate):
    torch.manual_seed(0)
    ones = torch.ones(4000, 64, device=device)
    first, second = dropout(ones, rate, True), dropout(ones, rate, True)
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert (first == 0).float().mean() == pytest.approx(rate, abs=0.005)
    for other in (second, first.roll(1, 0), first.roll(1, 1)):
        assert torch.corrcoef(torch.stack([first.flatten(), other.flatten()]))[0, 1].abs() < 0.01
    assert dropout(ones, rate, False) is ones


def test_dropout_uses_one_mask_in_both_directions(pattern):
    assert gradcheck(lambda x: seeded(dropout, x.T, 0.4, True), random(pattern, 5, 3))


def seeded(operation, *inputs):
    torch.manual_seed(3)
    return operation(*inputs)


def test_features_are_dropped_as_any_matrix_is(pattern):
    values, weight = random(pattern, pattern.edges, 1).detach(), random(pattern, COLUMNS, 4)
    expected = aggregate(pattern, seeded(dropout, values, 0.4, True), weight)
    torch.testing.assert_close(aggregate(*seeded(sparse_dropout, pattern, values, 0.4), weight), expected)

    tall = random(pattern, 40_000, COLUMNS).detach()
    results = seeded(dropout_matmul, tall, weight, 0.4), seeded(dropout, tall, 0.4, True) @ weight
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(result.sin().sum(), weight) for result in results))


def test_threads_do_not_change_a_result():
    matrix = sparse.random_array((3000, 3000), density=0.04, format="csr", rng=0) + sparse.eye_array(3000)
    pattern = Pattern.of_csr(matrix.indptr, matrix.indices, 3000, "cpu")
    x = torch.randn(3000, 16, requires_grad=True)

    def on(threads):
        with reproducibly(0, Runtime(threads=threads)):
            coupling = Coupling(*torch.zeros(3))
            h = smooth([pattern], aggregate(pattern, crf_weights(pattern, x, coupling)[0], x), coupling)
            out = attend(pattern, x, h, 0.5, True)
            return out, *torch.autograd.grad(out, x, x)

    torch.testing.assert_close(on(3), on(1), rtol=0, atol=0)


def test_a_networks_threads_go_to_torch_and_not_to_numpy_as_well():
    def of_numpy():
        return {pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]}

    with threadpool_limits(2):
        before = of_numpy()
        with reproducibly(0, Runtime(threads=2)):
            assert (torch.get_num_threads(), of_numpy()) == (2, {1})
        assert of_numpy() == before
