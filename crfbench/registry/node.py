"""The node task and its models."""

from dataclasses import replace
from typing import Any

from crfbench.registry.entry import ModelEntry, TaskEntry
from crfbench.settings import Settings, networks, peers

NETWORK_MEMORY = "crfbench.tasks.node:network_memory"
_LINEAR_MEMORY = "crfbench.tasks.node:linear_memory"


def peers_of(gcn: ModelEntry) -> list[ModelEntry]:
    def method(name: str, summary: str, home: str, settings: type[Settings], **rest: Any) -> ModelEntry:
        return ModelEntry(name, summary, f"crfbench.gnn.classical.{home}", settings, **rest)

    def network(name: str, summary: str, settings: type[Settings], **rest: Any) -> ModelEntry:
        arguments = {"architecture": f"crfbench.gnn.network:{name}"}
        return replace(gcn, name=name, summary=summary, settings=settings, arguments=arguments, **rest)

    entries = [
        method(
            "lp",
            "Label propagation, which ignores the features",
            "propagation:LabelPropagation",
            peers.PropagationSettings,
            memory=_LINEAR_MEMORY,
        ),
        method(
            "manireg",
            "Linear model penalised for changing across edges",
            "manifold:ManifoldRegularisation",
            peers.ManifoldSettings,
            memory=_LINEAR_MEMORY,
        ),
        method(
            "semiemb",
            "MLP that learns to give neighbours close outputs",
            "semi_embedding:SemiEmbedding",
            peers.SemiEmbeddingSettings,
            memory=NETWORK_MEMORY,
            defaults={"hidden": 64},
        ),
        method(
            "deepwalk",
            "Logistic regression on embeddings from random walks",
            "deepwalk:DeepWalk",
            peers.DeepWalkSettings,
            memory="crfbench.tasks.node:embedding_memory",
        ),
        method(
            "ica",
            "Iterative classification from features and neighbours' classes",
            "iterative:IterativeClassification",
            peers.IterativeSettings,
            memory=_LINEAR_MEMORY,
        ),
        method(
            "planetoid",
            "MLP on features and on embeddings from walks and labels",
            "planetoid:Planetoid",
            peers.PlanetoidSettings,
            memory=NETWORK_MEMORY,
            defaults={"dimensions": 50, "scaling": "l2", "weight_decay": 5e-3},
        ),
        network("chebyshev", "Graph network of Chebyshev polynomial filters", peers.ChebyshevSettings),
        network(
            "monet",
            "Graph network of Gaussian mixtures over degrees",
            peers.MixtureSettings,
            defaults={"weight_decay": 1.5e-3},
            presets={"pubmed": {"coordinates": 3}},
        ),
        network(
            "gcnii",
            "Deep graph network with initial residuals and identity mappings",
            peers.InitialResidualSettings,
            defaults={"hidden": 64, "dropout": 0.6, "epochs": 1000},
        ),
    ]
    return [replace(entry, control=gcn.name, runs_by_default=False) for entry in entries]


def _network(name: str, summary: str, settings: type[networks.LayeredSettings], **rest: Any) -> ModelEntry:
    """The network whose layers the function `name` of `gnn.network` yields."""
    return ModelEntry(
        name,
        summary,
        "crfbench.gnn.model:NetworkModel",
        settings,
        arguments={"architecture": f"crfbench.gnn.network:{name}"},
        memory=NETWORK_MEMORY,
        engines=("native", "pyg", "pyg-sparse"),
        **rest,
    )


def _with_crf(backbone: ModelEntry, similarity: str, settings: type[networks.CRFSettings]) -> ModelEntry:
    return replace(
        backbone,
        name=f"crf-{backbone.name}-{similarity}",
        summary=f"{backbone.name.upper()} with CRF layers, {similarity} similarity",
        settings=settings,
        arguments={**backbone.arguments, "crf": f"crfbench.gnn.network:{similarity}_crf"},
        control=backbone.name,
        is_crf=True,
    )


def _constant(crf: ModelEntry) -> ModelEntry:
    return replace(
        crf,
        name=f"{crf.name}-const",
        summary=f"{crf.name} with alpha and beta fixed at 1",
        defaults={**crf.defaults, "learn_weights": False, "alpha": 1.0, "beta": 1.0},
        defining=("beta",),
    )


_MLP = _network("mlp", "Perceptron that ignores the graph", networks.LayeredSettings, defaults={"hidden": 64})
_GCN = _network("gcn", "Graph convolutional network", networks.LayeredSettings)
_GAT = _network(
    "gat",
    "Graph attention network",
    networks.AttentionSettings,
    defaults={"hidden": 8, "dropout": 0.6},
    presets={"pubmed": {"output_heads": 8, "weight_decay": 1e-3}},
)
_CRF_GCN = (
    _with_crf(_GCN, "gaussian", networks.GaussianCRFSettings),
    _with_crf(_GCN, "nn", networks.NeuralCRFSettings),
)

NODE = TaskEntry(
    implementation="crfbench.tasks.node",
    models=(
        ModelEntry(
            "prior",
            "Class frequencies of the training nodes",
            "crfbench.baselines.average:ClassPrior",
            is_constant=True,
        ),
        _MLP,
        _GCN,
        replace(
            _GCN,
            name="gcn-64",
            summary="GCN as wide as GAT",
            defaults={"hidden": 64},
            defining=("hidden",),
            control="gcn",
        ),
        _GAT,
        _network(
            "appnp",
            "MLP whose outputs spread by personalised PageRank",
            networks.PageRankSettings,
            defaults={"hidden": 64},
            control="gcn",
        ),
        _with_crf(_GCN, "uniform", networks.CRFSettings),
        *_CRF_GCN,
        *map(_constant, _CRF_GCN),
        _with_crf(_GAT, "gaussian", networks.GaussianAttentionSettings),
        _with_crf(_GAT, "nn", networks.NeuralAttentionSettings),
        replace(_with_crf(_MLP, "uniform", networks.CRFSettings), runs_by_default=False),
        _with_crf(_MLP, "gaussian", networks.GaussianCRFSettings),
        _with_crf(_MLP, "nn", networks.NeuralCRFSettings),
        ModelEntry(
            "crf-plus",
            "MLP with a CRF on its outputs, which learns from unlabelled nodes and picks its own depth",
            "crfbench.gnn.crf_plus:CRFPlus",
            networks.PlusSettings,
            defaults={"lr": 0.015, "weight_decay": 3.5e-3, "epochs": 600, "patience": 200},
            control="gcn",
            is_crf=True,
            memory=NETWORK_MEMORY,
        ),
        *peers_of(_GCN),
    ),
    metrics=("accuracy", "balanced_accuracy", "f1_macro", "log_loss", "ece", "auc", "average_precision"),
    shown=("accuracy",),
    learned_legend={
        "pull": "pull is the share of a node's update that comes from other nodes: near 0, the layer is off.",
        "g_nonuniform": (
            "g_nonuniform is the total variation between g and equal weights: near 0, the similarity does nothing."
        ),
        "iterations": "The values of crf-plus are those of the design that it chose on the validation nodes.",
    },
    unused_modules=(
        "baselines.boosting",
        "baselines.calibration",
        "baselines.chain",
        "baselines.forest",
        "baselines.kernel",
        "baselines.known_labels",
        "baselines.landmarks",
        "baselines.linear",
        "baselines.memory",
        "baselines.perceptron",
        "baselines.plain",
        "baselines.trees",
        "gcrf",
        "registry.tables",
        "settings.tables",
        "stacking",
        "tasks.tables",
    ),
    libraries=("numba", "numpy", "scikit-learn", "scipy", "torch", "torch-geometric"),
    seeds=10,
    shares_work=False,
    plugin_control="gcn",
)
