"""What the registry knows of a model and of a task, without importing either."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from crfbench.errors import unknown
from crfbench.settings import Choice, Range, Settings
from crfbench.spec import EngineName

if TYPE_CHECKING:
    from crfbench.problem import Dataset


@dataclass(frozen=True)
class ModelEntry:
    """A model's name, settings and home.

    Attributes:
        implementation: `module:Class`, built as `Class(settings, **arguments)`.
        defaults: where this model departs from the defaults of its settings class.
        presets: further departures on a named data set, where the model's paper states them.
        defining: the settings that make it this model, which a search leaves alone unless told.
        control: the model that it is compared with unless the user names a baseline.
        shared_with_control: the settings that its control must share, for their difference to be this model's own.
        is_crf: whether it has a CRF.
        is_constant: whether it predicts the same for every row.
        is_conditional: whether it can use a row's known labels to predict the others.
        approximates: for a setting that trades accuracy for time, the models that do without it.
        predictor: for a table model that is one `baselines.predictor.Predictor`, the `module:callable` that
            makes it, called with each of its settings, `binary` and `seed` as keywords.
        is_stackable: whether `estimators` can name that predictor.
        null_classifier: for a regression model, the multilabel model that finds the nulls before it in the hybrid task.
        memory: `module:function`, called as `function(data, settings)` for roughly the bytes that a fit holds
            at its peak. Its module imports neither scikit-learn nor torch. The default counts copies of the data.
        engines: the engines that can run it.
        runs_by_default: whether `run` includes it when no model is named.
    """

    name: str
    summary: str
    implementation: str
    settings: type[Settings] = Settings
    defaults: Mapping[str, Any] = field(default_factory=dict)
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    arguments: Mapping[str, Any] = field(default_factory=dict)
    defining: tuple[str, ...] = ()
    control: str | None = None
    shared_with_control: tuple[str, ...] = ()
    is_crf: bool = False
    is_constant: bool = False
    is_conditional: bool = False
    approximates: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    predictor: str | None = None
    is_stackable: bool = False
    null_classifier: str = "rf"
    memory: str = "crfbench.baselines.memory:data_copies"
    engines: tuple[EngineName, ...] = ("native",)
    runs_by_default: bool = True

    def params(self, dataset: str = "", changes: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Every setting, validated, after `changes`."""
        values = {**self.defaults, **self.presets.get(dataset, {}), **(changes or {})}
        return self.settings.parse(values, self.name).model_dump(mode="json")

    def search_space(self) -> dict[str, Range | Choice]:
        return {key: mark for key, mark in self.settings.search_space().items() if key not in self.defining}

    def build(self, params: Mapping[str, Any]) -> Any:
        return resolve_name(self.implementation)(self.settings.model_validate(params), **self.arguments)

    def memory_needed(self, data: "Dataset", params: Mapping[str, Any]) -> int:
        return resolve_name(self.memory)(data, self.settings.model_validate(params))


@dataclass(frozen=True)
class TaskEntry:
    """A task's models and metrics.

    Attributes:
        implementation: the module that splits and scores, as `crfbench.tasks.Task` describes.
        metrics: every metric, the headline first.
        shown: the metrics of a table, unless the user names others.
        learned_legend: a sentence on each first word of its models' learned values that needs one.
        unused_modules: the modules and packages that serve only other tasks. An edit to one keeps its records.
        libraries: the distributions whose versions can change a result.
        seeds: the default number of seeds.
        shares_work: whether the models of one split go in one job.
        plugin_control: the model that a plug-in is compared with.
    """

    implementation: str
    models: tuple[ModelEntry, ...]
    metrics: tuple[str, ...]
    shown: tuple[str, ...]
    learned_legend: Mapping[str, str]
    unused_modules: tuple[str, ...]
    libraries: tuple[str, ...]
    seeds: int
    shares_work: bool
    plugin_control: str = "stack"

    def find(self, name: str) -> ModelEntry | None:
        return next((entry for entry in self.models if entry.name == name), None)

    def model(self, name: str) -> ModelEntry:
        entry = self.find(name)
        if entry is None:
            raise unknown("model", name, (entry.name for entry in self.models))
        return entry
