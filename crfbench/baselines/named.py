"""The base predictor that a name stands for."""

from typing import Any

from crfbench import plugins
from crfbench.baselines.boosting import Boosting, boosting_classifier
from crfbench.baselines.chain import Chain
from crfbench.baselines.forest import ExtraTrees, Forest
from crfbench.baselines.kernel import KernelRidge
from crfbench.baselines.linear import Linear
from crfbench.baselines.perceptron import Perceptron
from crfbench.baselines.plugin import ScaledEstimator
from crfbench.baselines.predictor import Predictor
from crfbench.settings import Settings
from crfbench.settings.tables import BoostingSettings, ForestSettings, PerceptronSettings, StackSettings


def make_predictor(name: str, settings: Settings, **context: Any) -> Predictor:
    """`settings` may hold those of other predictors too. `context` has the fields of `Predictor` itself."""
    values = settings.model_dump()
    match name:
        case "logreg-l2" | "ridge":
            return Linear(norm="l2", penalty=values["l2"], **context)
        case "logreg-l1" | "lasso":
            return Linear(norm="l1", penalty=values["l1"], **context)
        case "nn":
            return Perceptron(**{key: values[key] for key in PerceptronSettings.model_fields}, **context)
        case "rf":
            return Forest(**{key: values[key] for key in ForestSettings.model_fields}, **context)
        case "extra-trees":
            return ExtraTrees(trees=values["trees"], drawn=values["drawn"], **context)
        case "kernel-ridge":
            return KernelRidge(landmarks=values["landmarks"], **context)
        case "chain":
            return Chain(penalty=values["l2"], **context)
        case "hgb":
            return Boosting(estimator=boosting_classifier(BoostingSettings(**values)), **context)
    own = {} if isinstance(settings, StackSettings) else values  # in a stack, a plug-in keeps its defaults
    return ScaledEstimator(estimator=plugins.class_of(name)(**own), **context)
