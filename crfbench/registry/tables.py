"""The multilabel, regression and hybrid tasks and their models."""

from dataclasses import replace
from typing import Any

from pydantic import create_model

from crfbench.registry.entry import ModelEntry, TaskEntry
from crfbench.settings import Settings, tables

STACK = "stack"
"""The control of every Gaussian CRF."""
STACK_MATCHES = ("estimators", "calibrate")
"""The settings that it must share with a CRF, for their difference to be the CRF's own."""

_AVERAGE = "crfbench.baselines.average:Average"
_MEMORY = "crfbench.baselines.memory"
_STACKED = "crfbench.stacking.models:StackedModel"

_NETWORK_FOR_TARGETS: dict[str, Any] = {"dropout": 0.0, "weight_decay": 1e-3}
_FOREST_FOR_TARGETS: dict[str, Any] = {"trees": 100, "max_features": 0.15}
_JOINT: dict[str, Any] = {
    "estimators": ("logreg-l2", "logreg-l1", "nn", "rf", "extra-trees", "kernel-ridge"),
    "calibrate": "label",
    "graphs": (),
}
_STACK_FOR_TARGETS = _NETWORK_FOR_TARGETS | _FOREST_FOR_TARGETS


def _plain(
    name: str,
    summary: str,
    settings: type[Settings],
    control: str,
    memory: str = "data_copies",
    **defaults: Any,
) -> ModelEntry:
    implementation = "crfbench.baselines.plain:PlainModel"
    return ModelEntry(
        name,
        summary,
        implementation,
        settings,
        defaults,
        arguments={"name": name},
        control=control,
        memory=f"{_MEMORY}:{memory}",
    )


def _gcrfbc(method: str, summary: str, settings: type[Settings], **defaults: Any) -> ModelEntry:
    return ModelEntry(
        f"gcrfbc-{method}",
        summary,
        _STACKED,
        settings,
        defaults,
        arguments={"method": method},
        control=STACK,
        shared_with_control=STACK_MATCHES,
        is_crf=True,
        memory=f"{_MEMORY}:field",
    )


def behind_classifier(classifier: str, regressor: ModelEntry) -> ModelEntry:
    """A regression model for the hybrid task, where a classifier first picks out the nulls."""
    bases: Any = (tables.NullSettings, regressor.settings)
    return replace(
        regressor,
        implementation="crfbench.stacking.models:HybridModel",
        settings=create_model(f"Hybrid{regressor.settings.__name__}", __base__=bases),
        defaults={**regressor.defaults, "classifier": classifier},
        arguments={"regressor": regressor.name},
    )


MULTILABEL = TaskEntry(
    implementation="crfbench.tasks.tables",
    models=(
        ModelEntry("prior", "Label frequencies of the training rows", _AVERAGE, is_constant=True),
        _plain("logreg-l2", "Logistic regression with an L2 penalty", tables.L2Settings, "prior"),
        _plain("logreg-l1", "Logistic regression with an L1 penalty", tables.L1Settings, "prior"),
        _plain("nn", "Network with one hidden layer", tables.PerceptronSettings, "prior", "perceptron"),
        _plain("rf", "Random forest", tables.ForestSettings, "prior", "forest"),
        _plain(
            "extra-trees", "Extremely randomised trees", tables.ExtraTreesSettings, "prior", "extra_trees"
        ),
        _plain(
            "kernel-ridge",
            "Kernel ridge regression on the labels",
            tables.KernelSettings,
            "prior",
            "kernel_ridge",
        ),
        replace(
            _plain("hgb", "Histogram gradient boosting for each label", tables.BoostingSettings, "prior"),
            standard=False,
        ),
        _plain(
            "chain",
            "Chain of logistic regressions, each given the labels before it",
            tables.L2Settings,
            "logreg-l2",
        ),
        ModelEntry(
            "logreg-known",
            "Logistic regression that is given the labels that are known",
            "crfbench.baselines.known_labels:KnownLabels",
            tables.L2Settings,
            control="logreg-l2",
            is_conditional=True,
        ),
        ModelEntry(
            STACK,
            "The base predictors combined, with no graph",
            _STACKED,
            tables.LabelStackSettings,
            control="rf",
            memory=f"{_MEMORY}:stack",
        ),
        _gcrfbc("nb", "Gaussian CRF whose mean gives the logits", tables.LabelFieldSettings),
        _gcrfbc("b", "Gaussian CRF whose latent field is integrated out", tables.BoundSettings),
        replace(
            _gcrfbc("fast", "gcrfbc-b with a bound that clusters make cheaper", tables.FastSettings),
            approximates={"clusters": ("gcrfbc-b", "gcrfbc-nb")},
        ),
        _gcrfbc("pairwise", "gcrfbc-b fitted on pairs of labels, which needs no bound", tables.BoundSettings),
        replace(
            _gcrfbc(
                "joint",
                "Latent Gaussian with signed correlations, which can use known labels",
                tables.JointSettings,
                **_JOINT,
            ),
            is_conditional=True,
        ),
    ),
    metrics=(
        "auc_macro",
        "auc_micro",
        "auc_conditional",
        "f1_macro",
        "f1_micro",
        "hamming_accuracy",
        "subset_accuracy",
        "log_loss",
    ),
    shown=("auc_macro", "auc_micro", "auc_conditional", "hamming_accuracy"),
    learned_legend={
        "alpha": "alpha is a base predictor's weight and beta a graph's, both divided by scale, the sum of the alphas.",
        "beta": "Graphs have a mean degree of 1, so with every beta near 0 the structure does nothing.",
        "smoothing": "smoothing is the share of their pull that the prediction takes.",
        "correlation": "correlation is that between two labels' errors.",
        "null": "Names that start with null are the classifier's.",
    },
    unused_modules=(
        "gnn",
        "registry.node",
        "registry.peers",
        "settings.networks",
        "settings.peers",
        "tasks.node",
        "tasks.node_splits",
    ),
    libraries=("numba", "numpy", "scikit-learn", "scipy"),
    seeds=1,
    shares_work=True,
)

REGRESSION = replace(
    MULTILABEL,
    models=(
        ModelEntry("mean", "Target means of the training rows", _AVERAGE, is_constant=True),
        _plain("ridge", "Linear regression with an L2 penalty", tables.L2Settings, "mean"),
        _plain("lasso", "Linear regression with an L1 penalty", tables.L1Settings, "mean"),
        _plain(
            "nn",
            "Network with one hidden layer",
            tables.PerceptronSettings,
            "mean",
            "perceptron",
            **_NETWORK_FOR_TARGETS,
        ),
        _plain("rf", "Random forest", tables.ForestSettings, "mean", "forest", **_FOREST_FOR_TARGETS),
        ModelEntry(
            STACK,
            "The base predictors combined, with no graph",
            _STACKED,
            tables.TargetStackSettings,
            _STACK_FOR_TARGETS,
            control="rf",
            memory=f"{_MEMORY}:stack",
        ),
        ModelEntry(
            "gcrf",
            "Gaussian CRF over the base predictors",
            _STACKED,
            tables.TargetFieldSettings,
            _STACK_FOR_TARGETS,
            control=STACK,
            shared_with_control=STACK_MATCHES,
            is_crf=True,
            memory=f"{_MEMORY}:field",
        ),
    ),
    metrics=("r2_macro", "r2_pooled", "rmse", "coverage_95"),
    shown=("r2_macro", "r2_pooled", "coverage_95"),
)

_NULLS_OF = {"mean": "prior", "ridge": "logreg-l2", "lasso": "logreg-l1", "gcrf": "stack"}
_HYBRID_METRICS = ("r2_non_null", "r2_macro", "r2_pooled", "null_auc")

HYBRID = replace(
    REGRESSION,
    models=(
        *(behind_classifier(_NULLS_OF.get(entry.name, entry.name), entry) for entry in REGRESSION.models),
        replace(
            behind_classifier("gcrfbc-b", REGRESSION.model("gcrf")),
            name="gcrf-hybrid",
            summary="gcrf on the targets that gcrfbc-b does not call null",
        ),
    ),
    metrics=_HYBRID_METRICS,
    shown=_HYBRID_METRICS,
)
