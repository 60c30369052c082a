"""The methods of the CRF paper's Table 2, and GCNII. They run only when named."""

from dataclasses import replace
from typing import Any

from crfbench.registry.entry import ModelEntry
from crfbench.settings import Settings, peers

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
    return [replace(entry, control=gcn.name, standard=False) for entry in entries]
