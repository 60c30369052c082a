"""A model that has been trained: how it is saved, opened again, and applied to data."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from crfbench.data.loading import load
from crfbench.data.named.catalog import anchored
from crfbench.engine.execute import fit_each
from crfbench.engine.jobs import Job
from crfbench.engine.saved.applied import AppliedModel, LoadedData
from crfbench.engine.saved.probe import answer_probe, answers_agree, make_probe
from crfbench.engine.saved.training_data import (
    beyond_training,
    is_complete,
    remember_ranges,
    remember_rows,
    training_rows,
    unscored_rows,
)
from crfbench.errors import UserError
from crfbench.plugins import loading as plugins
from crfbench.problem import Dataset, Graph, Model, Partition, hash_arrays
from crfbench.registry import model_entry
from crfbench.spec import DataSpec
from crfbench.store import models
from crfbench.store.records import Record
from crfbench.support.state import State, restore, to_state

_PARTS = ("train", "validation", "test")


def train(job: Job, spec: DataSpec, objects: Mapping[str, object]) -> tuple["TrainedModel | None", Record]:
    """Fit the job's one model, whose data was read from `spec` and `objects`. A failed fit gives only its record."""
    job.require_room("Training")
    ((model, record),) = fit_each(job)
    if model is None:
        return None, record
    data, rows = job.data, job.split.rows
    placeholders = spec.model_dump(include=set(objects))
    spec = anchored(spec, Path.cwd()).model_copy(update=placeholders)
    manifest = models.Manifest(
        format=models.FORMAT,
        record=record,
        data=spec,
        in_memory=tuple(objects),
        columns=data.schema,
        inputs_hash=_inputs_hash(data),
        portable=getattr(model, "portable", True) and not (isinstance(data, Graph) and data.featureless),
        plugins={plugin.name: plugin.digest for plugin in job.plugins},
    )
    context = {part: getattr(rows, part).astype(np.int64) for part in _PARTS}
    context["labelled"] = data.labelled.astype(np.int64)
    context["probe"] = make_probe(data, rows.train)
    context |= remember_ranges(data, rows.train) | remember_rows(data, rows.visible)
    return TrainedModel(model, manifest, context, own_data=LoadedData(data, spec, objects)), record


@dataclass(frozen=True)
class TrainedModel:
    """A model with what it remembers of its training. It has either `own_data` or a `path`.

    Attributes:
        context: its split, what it remembers of its rows, and the probe. One from a file has the probe's answers too.
        own_data: what it has just learned from.
        path: the file that it was opened from.
    """

    model: Model
    manifest: models.Manifest
    context: dict[str, np.ndarray]
    own_data: LoadedData | None = None
    path: Path | None = None

    @classmethod
    def open(cls, path: Path, references: Sequence[str]) -> Self:
        """`references` name the plug-ins that the user allows to run."""
        archive = models.read_archive(path)
        _load_plugins(archive.manifest, references, path)
        with _opening(str(path), archive.manifest):
            model = _restored(archive)
        return cls(model, archive.manifest, archive.context, path=path)

    def save(self, path: Path) -> None:
        manifest = self.manifest.model_copy(update={"format": models.FORMAT})
        archive = models.Archive(manifest, self.context, _state_of(self.model))
        if self.own_data:
            # The answers come from a restored copy, so that a model that would not open is found out now.
            with _opening("The trained model", manifest):
                answers = self._answer_probe(_restored(archive), self.own_data.dataset)
            archive = replace(archive, context=self.context | answers)
        models.write_archive(path, archive)

    def apply(self, options: Mapping[str, Any], objects: Mapping[str, object]) -> AppliedModel:
        """`options` describe the data. Without a `source`, it is the data that the model learned from."""
        record, name = self.manifest.record, str(self.path or "The model")
        loaded = self._load(options, objects) if "source" in options else self._load_own(options, objects)
        data = loaded.dataset
        is_own_data = _inputs_hash(data) == self.manifest.inputs_hash
        if not is_own_data and "source" not in options:
            raise UserError(
                f"{loaded.spec.source} has changed since {self.path or 'the model'} learned from it. "
                "To use it as new data, name it."
            )
        if not is_own_data and not self.manifest.portable:
            raise UserError(
                f"{name} cannot predict on a new graph: what {record.model} learned belongs to the "
                f"nodes of {record.dataset}. Train it again with the new nodes in the graph."
            )
        if self.path:
            self._require_same_answers(data)
        with _opening(name, self.manifest):
            split = _own_split(self.context, data) if is_own_data else None
            memory = self.context if is_own_data else self._complete_memory()
            seen = training_rows(data, memory)
            unscored, left_out = unscored_rows(data, record.split, memory, seen, is_own_data)
            warnings = beyond_training(data, memory)
        return AppliedModel(
            self.model, record, loaded, split, seen, unscored, (*data.notes, *left_out), warnings
        )

    def _load(self, options: Mapping[str, Any], objects: Mapping[str, object]) -> LoadedData:
        spec = DataSpec.parse(options)
        return LoadedData(load(spec, self.manifest.columns, objects), spec, objects)

    def _load_own(self, options: Mapping[str, Any], objects: Mapping[str, object]) -> LoadedData:
        """The data that it learned from, with any `options` in place of those that it was read with."""
        if self.own_data and not options:
            return self.own_data
        held = self.own_data.objects if self.own_data else {}
        objects = {key: value for key, value in held.items() if key not in options} | dict(objects)
        lacking = [key for key in self.manifest.in_memory if key not in objects and key not in options]
        if lacking:
            arguments = " and ".join("data" if key == "source" else key for key in lacking)
            raise UserError(
                f"{self.path} learned from data in memory, which it does not hold. Give the {arguments}."
            )
        # Only the user can say --trust, never a file.
        return self._load(self.manifest.data.model_dump(exclude={"trust"}) | dict(options), objects)

    def _complete_memory(self) -> dict[str, np.ndarray]:
        """An older model's memory of its training rows is made again from its data, if that still lies unchanged."""
        if is_complete(self.context):
            return self.context
        with suppress(UserError):
            data = self._load_own({}, {}).dataset
            if _inputs_hash(data) == self.manifest.inputs_hash:
                learned_from = np.union1d(self.context["train"], self.context["validation"])
                return self.context | remember_rows(data, learned_from)
        return self.context

    def _answer_probe(self, model: Model, data: Dataset) -> dict[str, np.ndarray]:
        with threadpool_limits(self.manifest.record.threads):
            return answer_probe(model, self.context["probe"], data, self.manifest.portable)

    def _require_same_answers(self, data: Dataset) -> None:
        with _opening(str(self.path), self.manifest):
            is_unchanged = answers_agree(self._answer_probe(self.model, data), self.context)
        if not is_unchanged:
            versions = ", ".join(
                f"{name} {version}" for name, version in self.manifest.record.versions.items()
            )
            and_plugin = " and its plug-in" if self.manifest.plugins else ""
            raise UserError(
                f"{self.path} no longer gives the predictions that it was saved with, so its code or a library has "
                f"changed. Train it again, or go back to {versions}{and_plugin}."
            )


def _own_split(context: dict[str, np.ndarray], data: Dataset) -> Partition:
    every_row = np.arange(data.features.shape[0])
    for part in _PARTS:
        rows = context[part]
        if rows.ndim != 1 or rows.dtype.kind != "i" or not np.isin(rows, every_row).all():
            raise ValueError(f"its {part} rows are not row numbers of {data.name}.")
    return Partition(*(context[part] for part in _PARTS))


def _inputs_hash(data: Dataset) -> str:
    return hash_arrays(data.features, *([data.adjacency] if isinstance(data, Graph) else []))


def _load_plugins(manifest: models.Manifest, references: Sequence[str], path: Path) -> None:
    """Only what the user names is run, never what the file asks for."""
    given = {plugins.register(name).name for name in references if plugins.is_reference(name)}
    if lacking := [name for name in manifest.plugins if name not in given]:
        raise UserError(
            f"{path} runs no code by itself, and needs its plug-in. Add --model {','.join(lacking)}"
        )
    named = {plugins.short_name(name) for name in references}
    if extra := named - {manifest.record.model, *manifest.plugins}:
        raise UserError(f"{path} holds {manifest.record.model}, not {min(extra)}.")


def _state_of(model: Model) -> State:
    """A model of a graph gives its own arrays. Any other declares its `saved` fields."""
    if hasattr(model, "to_arrays"):
        return model.to_arrays()
    return to_state(model, models.dump_plugin)


def _restored(archive: models.Archive) -> Model:
    manifest = archive.manifest
    record, columns = manifest.record, manifest.columns
    entry = model_entry(record.task, record.model)
    # A setting may have been dropped since. If it mattered to a fitted model, the probe shows that.
    params = {name: value for name, value in record.params.items() if name in entry.settings.model_fields}
    model = entry.build(params)
    if hasattr(model, "from_arrays"):
        model.from_arrays(archive.state)
        return model
    sizes = {"features": columns.width, "outputs": len(columns.targets), "classes": len(columns.classes)}
    packages = {plugins.class_of(name).__module__.partition(".")[0] for name in manifest.plugins}
    restore(model, archive.state, sizes, partial(models.load_plugin, packages=packages))
    return model


@contextmanager
def _opening(label: str, manifest: models.Manifest) -> Iterator[None]:
    """Report whatever goes wrong in the first use of a file's contents as a fault of that file."""
    try:
        yield
    except Exception as error:
        reason = " ".join(str(error).split())[:300].rstrip(".")
        saved_under = manifest.record.versions.get("scikit-learn")
        advice = ""
        if manifest.plugins and saved_under and saved_under != version("scikit-learn"):
            advice = (
                " A plug-in may open only under the scikit-learn that saved it: "
                f"pip install scikit-learn=={saved_under}"
            )
        raise UserError(f"{label} cannot be opened: {reason}.{advice}") from error
