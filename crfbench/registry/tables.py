"""The multilabel, regression and hybrid tasks and their models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, create_model

from crfbench.errors import unknown
from crfbench.registry.entry import ModelEntry, TaskEntry
from crfbench.settings import Settings, tables

STACK = "stack"
"""The control of every Gaussian CRF."""
STACK_MATCHES = ("estimators", "calibrate")
"""The settings that it must share with a CRF, for their difference to be the CRF's own."""

_AVERAGE = "crfbench.baselines.average:Average"
_STACKED = "crfbench.stacking.models:StackedModel"
_MEMORY = "crfbench.baselines.memory"
_STACKS = "crfbench.stacking.stacks"


def _predictor(
    name: str,
    summary: str,
    predictor: str,
    settings: type[Settings],
    *,
    control: str = "prior",
    defaults: Mapping[str, Any] | None = None,
    memory: str = "data_copies",
    is_stackable: bool = True,
    fits_each_label: bool = False,
    null_classifier: str = "rf",
    runs_by_default: bool = True,
) -> ModelEntry:
    """A model that is one base predictor.

    Args:
        predictor: `module:callable` within `crfbench.baselines`.
        memory: A function of `crfbench.baselines.memory`.
    """
    return ModelEntry(
        name,
        summary,
        "crfbench.baselines.plain:PlainModel",
        settings,
        defaults or {},
        arguments={"name": name, "fits_each_label": fits_each_label},
        control=control,
        predictor=f"crfbench.baselines.{predictor}",
        is_stackable=is_stackable,
        null_classifier=null_classifier,
        memory=f"{_MEMORY}:{memory}",
        runs_by_default=runs_by_default,
    )


_LABEL_PREDICTORS = (
    _predictor(
        "logreg-l2", "Logistic regression with an L2 penalty", "linear:with_l2_penalty", tables.L2Settings
    ),
    _predictor(
        "logreg-l1", "Logistic regression with an L1 penalty", "linear:with_l1_penalty", tables.L1Settings
    ),
    _predictor(
        "nn",
        "Network with one hidden layer",
        "perceptron:Perceptron",
        tables.PerceptronSettings,
        memory="perceptron",
    ),
    _predictor("rf", "Random forest", "forest:Forest", tables.ForestSettings, memory="forest"),
    _predictor(
        "extra-trees",
        "Extremely randomised trees",
        "forest:ExtraTrees",
        tables.ExtraTreesSettings,
        memory="extra_trees",
    ),
    _predictor(
        "kernel-ridge",
        "Kernel ridge regression on the labels",
        "kernel:KernelRidge",
        tables.KernelSettings,
        memory="kernel_ridge",
    ),
    _predictor(
        "hgb",
        "Histogram gradient boosting for each label",
        "boosting:boosting",
        tables.BoostingSettings,
        is_stackable=False,
        fits_each_label=True,
        runs_by_default=False,
    ),
    _predictor(
        "chain",
        "Chain of logistic regressions, each given the labels before it",
        "chain:with_l2_penalty",
        tables.L2Settings,
        control="logreg-l2",
        is_stackable=False,
        fits_each_label=True,
    ),
)

_NN_DEFAULTS_FOR_TARGETS: dict[str, Any] = {"dropout": 0.0, "weight_decay": 1e-3}
_RF_DEFAULTS_FOR_TARGETS: dict[str, Any] = {"trees": 100, "max_features": 0.15}

_TARGET_PREDICTORS = (
    _predictor(
        "ridge",
        "Linear regression with an L2 penalty",
        "linear:with_l2_penalty",
        tables.L2Settings,
        control="mean",
        null_classifier="logreg-l2",
    ),
    _predictor(
        "lasso",
        "Linear regression with an L1 penalty",
        "linear:with_l1_penalty",
        tables.L1Settings,
        control="mean",
        null_classifier="logreg-l1",
    ),
    _predictor(
        "nn",
        "Network with one hidden layer",
        "perceptron:Perceptron",
        tables.PerceptronSettings,
        control="mean",
        defaults=_NN_DEFAULTS_FOR_TARGETS,
        null_classifier="nn",
        memory="perceptron",
    ),
    _predictor(
        "rf",
        "Random forest",
        "forest:Forest",
        tables.ForestSettings,
        control="mean",
        defaults=_RF_DEFAULTS_FOR_TARGETS,
        memory="forest",
    ),
)


def require_base_predictor(name: str, classifies: bool) -> None:
    """Refuse a name that is not that of a stackable predictor."""
    predictors = _LABEL_PREDICTORS if classifies else _TARGET_PREDICTORS
    stackable = [entry.name for entry in predictors if entry.is_stackable]
    if name not in stackable:
        raise unknown("base predictor", name, stackable)


def _gcrfbc(method: str, summary: str, settings: type[Settings]) -> ModelEntry:
    """Base predictors under a `GCRFBC` that is fitted by `method`."""
    return ModelEntry(
        f"gcrfbc-{method}",
        summary,
        _STACKED,
        settings,
        arguments={"stack_class": f"{_STACKS}:LabelStack", "stack_arguments": {"method": method}},
        control=STACK,
        shared_with_control=STACK_MATCHES,
        is_crf=True,
        memory=f"{_MEMORY}:field",
    )


def behind_classifier(regressor: ModelEntry) -> ModelEntry:
    """A regression model for the hybrid task, where a classifier first picks out the nulls."""
    bases: Any = (_NULL_SETTINGS, regressor.settings)
    return replace(
        regressor,
        implementation="crfbench.stacking.models:HybridModel",
        settings=create_model(f"Hybrid{regressor.settings.__name__}", __base__=bases),
        defaults={**regressor.defaults, "classifier": regressor.null_classifier},
        arguments={"regressor": regressor.name},
    )


def _null_settings(classifiers: Sequence[ModelEntry]) -> type[Settings]:
    """`NullSettings`, in which `classifier` must name one of `classifiers`, or none."""
    names: Any = ("none", *(entry.name for entry in classifiers))
    description = "The multilabel model, at its defaults, that predicts which targets are null"
    annotation: Any = Annotated[Literal[names], BeforeValidator(lambda name: name or "none")]
    setting = (annotation, Field("none", description=description))
    return create_model("CheckedNullSettings", __base__=tables.NullSettings, classifier=setting)


MULTILABEL = TaskEntry(
    implementation="crfbench.tasks.tables",
    models=(
        ModelEntry("prior", "Label frequencies of the training rows", _AVERAGE, is_constant=True),
        *_LABEL_PREDICTORS,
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
            arguments={"stack_class": f"{_STACKS}:LabelStack"},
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
            ),
            defaults={
                "estimators": ("logreg-l2", "logreg-l1", "nn", "rf", "extra-trees", "kernel-ridge"),
                "calibrate": "label",
                "graphs": (),
            },
            arguments={"stack_class": f"{_STACKS}:JointStack"},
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
        "smoothing": "smoothing is the share of their effect on the mean that the prediction takes.",
        "correlation": "correlation is that between two labels' errors.",
        "null": "Names that start with null are the classifier's.",
    },
    unused_modules=(
        "gnn",
        "plugins.networks",
        "registry.node",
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
        ModelEntry(
            "mean", "Target means of the training rows", _AVERAGE, is_constant=True, null_classifier="prior"
        ),
        *_TARGET_PREDICTORS,
        ModelEntry(
            STACK,
            "The base predictors combined, with no graph",
            _STACKED,
            tables.TargetStackSettings,
            _NN_DEFAULTS_FOR_TARGETS | _RF_DEFAULTS_FOR_TARGETS,
            arguments={"stack_class": f"{_STACKS}:TargetStack"},
            null_classifier=STACK,
            control="rf",
            memory=f"{_MEMORY}:stack",
        ),
        ModelEntry(
            "gcrf",
            "Gaussian CRF over the base predictors",
            _STACKED,
            tables.TargetFieldSettings,
            _NN_DEFAULTS_FOR_TARGETS | _RF_DEFAULTS_FOR_TARGETS,
            arguments={"stack_class": f"{_STACKS}:TargetStack"},
            null_classifier=STACK,
            control=STACK,
            shared_with_control=STACK_MATCHES,
            is_crf=True,
            memory=f"{_MEMORY}:field",
        ),
    ),
    metrics=("r2_macro", "r2_pooled", "rmse", "coverage_95"),
    shown=("r2_macro", "r2_pooled", "coverage_95"),
)

_NULL_SETTINGS = _null_settings(MULTILABEL.models)
_HYBRID_METRICS = ("r2_non_null", "r2_macro", "r2_pooled", "null_auc")

HYBRID = replace(
    REGRESSION,
    models=(
        *map(behind_classifier, REGRESSION.models),
        replace(
            behind_classifier(replace(REGRESSION.model("gcrf"), null_classifier="gcrfbc-b")),
            name="gcrf-hybrid",
            summary="gcrf on the targets that gcrfbc-b does not call null",
        ),
    ),
    metrics=_HYBRID_METRICS,
    shown=_HYBRID_METRICS,
)
