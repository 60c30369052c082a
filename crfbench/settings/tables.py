"""Settings of the models for tables. A stacked model has those of all its base predictors."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, WrapValidator

from crfbench.plugins import loading as plugins
from crfbench.settings import Choice, Range, Settings

LabelGraph = Literal["chi2", "information", "agreement", "predictions"]
TargetGraph = Literal["correlation", "predictions"]


def _split_names(value: object) -> object:
    """`a,b` or `a+b`; the second serves in a grid, where a comma starts the next value."""
    if value is None or value == "none":
        return ()
    if isinstance(value, str):
        return [name.strip() for name in value.replace("+", ",").split(",")]
    return value


_Listed = BeforeValidator(_split_names)
_Distinct = AfterValidator(lambda names: tuple(dict.fromkeys(names)))
_Automatic = BeforeValidator(lambda value: None if value in ("auto", "none") else value)


def _calibration(value: object, validate: Callable[[object], bool | str]) -> bool | str:
    try:
        return validate(value)
    except ValidationError:
        raise ValueError("it must be true, false or label") from None


def _base_predictors(classifies: bool) -> AfterValidator:
    def checked(names: tuple[str, ...]) -> tuple[str, ...]:
        # The registry imports this module, so it is looked up only when there are names to check.
        require_built_in = resolve_name("crfbench.registry.tables:require_base_predictor")
        for name in names:
            if plugins.is_loaded(name):
                plugins.require_estimator(name, classifies)
            else:
                require_built_in(name, classifies)
        return names

    return AfterValidator(checked)


class L2Settings(Settings):
    l2: Annotated[float | None, _Automatic, Range(1e-4, 1, log=True)] = Field(
        None, gt=0, le=1e6, description="L2 penalty beside the mean loss; by default chosen on held-out rows"
    )


class L1Settings(Settings):
    l1: Annotated[float | None, _Automatic, Range(1e-4, 0.1, log=True)] = Field(
        None, gt=0, le=1e6, description="L1 penalty beside the mean loss; by default chosen on held-out rows"
    )


class PerceptronSettings(Settings):
    warm_up = {"epochs": 3}

    hidden: Annotated[int, Choice((64, 128, 256, 512))] = Field(
        256, ge=1, le=8192, description="Width of the network's hidden layer"
    )
    dropout: Annotated[float, Range(0.0, 0.9)] = Field(
        0.8, ge=0, lt=1, description="Share of the hidden units dropped"
    )
    lr: Annotated[float, Range(3e-4, 1e-2, log=True)] = Field(3e-3, gt=0, description="Adam's learning rate")
    weight_decay: Annotated[float, Range(1e-5, 0.1, log=True)] = Field(
        1e-2, ge=0, description="L2 penalty on the network's weights"
    )
    epochs: int = Field(200, ge=1, le=1_000_000, description="Most passes over the training rows")
    patience: int = Field(
        10, ge=0, description="Epochs without a better held-out loss before stopping; 0 keeps the last"
    )


class TreesSettings(Settings):
    trees: int = Field(200, ge=1, le=100_000, description="Trees in the forest")


class ForestSettings(TreesSettings):
    max_features: Annotated[float, Range(0.03, 1.0, log=True)] = Field(
        0.1,
        gt=0,
        le=1,
        description="Share of the features tried at a split; never fewer than the root of all",
    )
    min_leaf: Annotated[int, Choice((1, 2, 3, 5, 10))] = Field(
        2, ge=1, le=1_000_000, description="Fewest rows in a leaf"
    )


class ExtraTreesSettings(TreesSettings):
    drawn: int = Field(4000, ge=2, description="Most rows that each tree of extra-trees draws")


class KernelSettings(Settings):
    landmarks: int = Field(
        2500,
        ge=2,
        le=20_000,
        description="Most landmarks of kernel-ridge, which are made from centres of five rows",
    )


class BoostingSettings(Settings):
    rounds: int = Field(150, ge=1, le=100_000, description="Trees for each label")
    step: Annotated[float, Range(0.01, 0.3, log=True)] = Field(
        0.05, gt=0, le=1, description="Share of each tree's correction that is taken"
    )
    leaves: Annotated[int, Choice((4, 8, 16, 31))] = Field(
        16, ge=2, le=100_000, description="Most leaves in a tree"
    )
    min_leaf: Annotated[int, Choice((2, 5, 10, 20))] = Field(
        10, ge=1, le=1_000_000, description="Fewest rows in a leaf"
    )
    max_features: Annotated[float, Range(0.03, 1.0, log=True)] = Field(
        0.1, gt=0, le=1, description="Share of the features tried at a split"
    )
    bins: int = Field(32, ge=2, le=255, description="Most bins for a feature's values")


class StackSettings(ForestSettings, PerceptronSettings, L1Settings, L2Settings):
    estimators: tuple[str, ...]
    inner_folds: int = Field(3, ge=2, le=100, description="Folds that give the predictions to stack")


class LabelStackSettings(StackSettings, KernelSettings, ExtraTreesSettings):
    estimators: Annotated[tuple[str, ...], _Listed, _Distinct, _base_predictors(classifies=True)] = Field(
        ("logreg-l2", "logreg-l1", "nn", "rf"),
        min_length=1,
        description="Base predictors: these, extra-trees, kernel-ridge, or plug-ins",
    )
    calibrate: Annotated[bool | Literal["label"], WrapValidator(_calibration)] = Field(
        True,
        description="Give each base predictor's logits a slope and an intercept; with label, each label's own",
    )


class LabelFieldSettings(LabelStackSettings):
    graphs: Annotated[tuple[LabelGraph, ...], _Listed, _Distinct] = Field(
        ("chi2", "information", "agreement", "predictions"), description="Label graphs to learn, or none"
    )


class BoundSettings(LabelFieldSettings):
    scale: Annotated[float | None, _Automatic] = Field(
        None, gt=0, description="Hold the sum of alpha at this value; by default it is learned"
    )


class FastSettings(BoundSettings):
    clusterer: Literal["kmeans", "minibatch-kmeans", "gmm", "gmm-prob"] = Field(
        "kmeans", description="How clusters are formed"
    )
    clusters: int = Field(5, ge=1, le=1_000_000, description="Most clusters")
    group: Literal["instance", "cell"] = Field(
        "instance", description="Share a covariance among like rows, or a bound among like labels"
    )


class JointSettings(LabelFieldSettings):
    factors: Annotated[int, Choice((4, 8, 16, 32))] = Field(
        16, ge=1, le=256, description="Most latent factors behind the labels' correlations"
    )
    shrinkage: Annotated[float, Range(0.1, 30, log=True)] = Field(
        2.0, gt=0, le=1e6, description="How strongly the correlations are shrunk towards 0"
    )


class TargetStackSettings(StackSettings):
    estimators: Annotated[tuple[str, ...], _Listed, _Distinct, _base_predictors(classifies=False)] = Field(
        ("ridge", "lasso", "nn", "rf"), min_length=1, description="Base predictors: these, or plug-ins"
    )


class TargetFieldSettings(TargetStackSettings):
    graphs: Annotated[tuple[TargetGraph, ...], _Listed, _Distinct] = Field(
        ("correlation", "predictions"), description="Target graphs to learn, or none"
    )
    smoothing: Annotated[float | None, _Automatic] = Field(
        None,
        ge=0,
        le=1,
        description="Share of the graphs' effect on the mean: 1 as published; by default chosen on held-out rows",
    )


class NullSettings(Settings):
    """Joins a regression model's own settings in the hybrid task. The registry lists the classifiers."""

    classifier: str
