"""The figures that the two sources print, to stand beside ours."""

from dataclasses import dataclass

from crfbench.analysis.rows import Row

PAPER = "Gao, Pei and Huang, KDD 2019"
SLIDES = "Petrovic, slides, 2019"


@dataclass(frozen=True)
class Published:
    """A figure from a source, with what to know of how it was measured there."""

    metric: str
    value: float
    source: str
    protocol: str


_CITATION_GRAPHS = ("cora", "citeseer", "pubmed")
_PAPER_TABLES: dict[tuple[str, str], dict[str, tuple[float | None, ...]]] = {
    ("Table 2", "public"): {
        "manireg": (0.595, 0.601, 0.707),
        "semiemb": (0.590, 0.596, 0.717),
        "lp": (0.680, 0.453, 0.630),
        "deepwalk": (0.672, 0.432, 0.653),
        "ica": (0.751, 0.691, 0.739),
        "planetoid": (0.757, 0.691, 0.739),
        "chebyshev": (0.812, 0.698, 0.744),
        "monet": (0.817, None, 0.788),
        "gcn": (0.815, 0.703, 0.790),
        "gcn-64": (0.814, 0.709, 0.790),
        "gat": (0.830, 0.725, 0.790),
        "crf-gcn-gaussian": (0.828, 0.718, 0.790),
        "crf-gcn-nn": (0.825, 0.721, 0.792),
        "crf-gat-gaussian": (0.846, 0.731, 0.791),
        "crf-gat-nn": (0.841, 0.726, 0.790),
    },
    ("Table 3", "full"): {
        "mlp": (0.733, 0.757, 0.863),
        "crf-mlp-gaussian": (0.873, 0.799, 0.886),
        "crf-mlp-nn": (0.852, 0.783, 0.884),
    },
    ("Table 4", "public"): {
        "crf-gcn-gaussian-const": (0.813, 0.698, 0.791),
        "crf-gcn-nn-const": (0.811, 0.700, 0.788),
    },
}
_PAPER_FIGURES = {
    (dataset, split, model): Published(
        "accuracy", value, f"{PAPER}, {table}", f"{split} split, one figure with no spread"
    )
    for (table, split), models in _PAPER_TABLES.items()
    for model, values in models.items()
    for dataset, value in zip(_CITATION_GRAPHS, values, strict=True)
    if value is not None
}

_SLIDES_DATA = {
    "yeast": ("29734d1c4b1ac41b", "d9ca73efd27f49b4"),  # whole, and the 14 features of the authors' script
    "scene": ("327932041641bfd6",),
    "highway-adasevci": ("f2ff846958645e8e",),
}
"""The hashes of the data that the slides used. A name would not do, since a table keeps it under --ignore."""

_CLUSTERERS = ("kmeans", "minibatch-kmeans", "gmm", "gmm-prob")
_CLUSTER_COUNTS = {"yeast": (5, 50, 150, 250), "scene": (5, 50, 500, 1200)}
_FAST_AUC = {
    "yeast": (
        (0.793, 0.793, 0.794, 0.794),
        (0.793, 0.794, 0.794, 0.793),
        (0.794, 0.793, 0.794, 0.794),
        (0.793, 0.793, 0.793, 0.794),
    ),
    "scene": (
        (0.892, 0.893, 0.872, 0.767),
        (0.894, 0.891, 0.801, 0.761),
        (0.890, 0.892, 0.910, 0.907),
        (0.890, 0.911, 0.910, 0.892),
    ),
}
"""A line for each of `_CLUSTERERS`, and a column for each of `_CLUSTER_COUNTS`."""

_LABEL_AUC = {
    "yeast": {"gcrfbc-nb": 0.793, "gcrfbc-b": 0.797, "logreg-l2": 0.581, "logreg-l1": 0.581, "rf": 0.608},
    "scene": {
        "gcrfbc-nb": 0.943,
        "gcrfbc-b": 0.928,
        "logreg-l2": 0.898,
        "logreg-l1": 0.917,
        "nn": 0.930,
        "rf": 0.934,
    },
}
_HIGHWAY_R2 = {
    "gcrf": (0.947, 0.983),
    "gcrf-hybrid": (0.947, 0.983),
    "ridge": (0.928, 0.970),
    "lasso": (0.928, 0.971),
    "nn": (0.891, 0.961),
    "rf": (0.946, 0.980),
}
"""Without and with a classifier of nulls."""


def published_for(row: Row) -> Published | None:
    """The figure that a source gives for this row's data, split and model, if one does."""
    run = row.first
    if run.task == "node":
        has_papers_depth = run.params.get("layers", 2) == 2
        return _PAPER_FIGURES.get((run.dataset, run.split, run.model)) if has_papers_depth else None

    dataset = run.dataset.removesuffix("-14")
    follows_slides = run.split == "kfold" and run.data_hash in _SLIDES_DATA.get(dataset, ())
    if not follows_slides:
        return None
    if run.task == "multilabel" and dataset in _LABEL_AUC:
        return _label_figure(dataset, row)
    if run.task == "hybrid" and dataset == "highway-adasevci" and run.model in _HIGHWAY_R2:
        without_classifier, with_classifier = _HIGHWAY_R2[run.model]
        has_classifier = run.params.get("classifier", "none") != "none"
        value = with_classifier if has_classifier else without_classifier
        return Published("r2_pooled", value, SLIDES, "the authors' scripts use the true nulls at prediction")
    return None


def _label_figure(dataset: str, row: Row) -> Published | None:
    params = row.first.params
    cluster_counts = _CLUSTER_COUNTS[dataset]
    value = _LABEL_AUC[dataset].get(row.model)
    is_clustered_as_in_slides = params.get("group") == "cell" and params["clusters"] in cluster_counts
    if is_clustered_as_in_slides:
        by_count = _FAST_AUC[dataset][_CLUSTERERS.index(params["clusterer"])]
        value = by_count[cluster_counts.index(params["clusters"])]
    if value is None:
        return None
    features = ", from the first 14 features" if dataset == "yeast" else ""
    if row.entry.is_crf:
        return Published("auc_micro", value, SLIDES, f"its structured rows{features}")
    return Published("auc_macro", value, SLIDES, f"its unstructured rows{features}")
