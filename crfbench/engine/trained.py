"""One fit that outlives its process: trained, saved, opened again, scored and asked to predict."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from crfbench import plugins
from crfbench.data.loading import load
from crfbench.data.named.catalog import anchored
from crfbench.engine.execute import fit_each, scored
from crfbench.engine.familiarity import beyond_training, remember_ranges
from crfbench.engine.jobs import Job
from crfbench.engine.probe import answer_probe, answers_agree, make_probe
from crfbench.engine.training_rows import is_complete, remember_rows, rows_of_training_groups, training_rows
from crfbench.errors import UserError
from crfbench.problem import Dataset, Dependence, Graph, Model, Partition, Prediction, hash_arrays, steps_of
from crfbench.registry import model_entry
from crfbench.spec import DataSpec
from crfbench.state import State, restore, to_state
from crfbench.store import models
from crfbench.store.records import Record

_PARTS = ("train", "validation", "test")


def train_and_save(job: Job, source: DataSpec, path: Path) -> Record:
    """Fit the job's one model. A failed fit gives its record, and saves nothing."""
    job.require_room("Training")
    ((model, record),) = fit_each(job)
    if model is None:
        return record
    data, rows = job.data, job.split.rows
    manifest = models.Manifest(
        format=models.FORMAT,
        record=record,
        data=anchored(source, Path.cwd()),
        columns=data.schema,
        inputs_hash=_inputs_hash(data),
        portable=getattr(model, "portable", True) and not (isinstance(data, Graph) and data.featureless),
        plugins={plugin.name: plugin.digest for plugin in job.plugins},
    )
    context = {part: getattr(rows, part).astype(np.int64) for part in _PARTS}
    context["labelled"] = data.labelled.astype(np.int64)
    context |= remember_ranges(data, rows.train) | remember_rows(data, rows.visible)
    archive = models.Archive(manifest, context, _state_of(model))
    context["probe"] = make_probe(data, rows.train)
    # The answers come from a restored copy, so that a model that would not open is found out now.
    with _opening("The trained model", manifest), threadpool_limits(record.threads):
        context |= answer_probe(_restored(archive), context["probe"], data, manifest.portable)
    models.write_archive(path, archive)
    return record


@dataclass(frozen=True)
class Trained:
    """A saved model with data to work on.

    Attributes:
        roles: the model's own split if this is the data that it learned from, and else None.
        seen: the rows that it learned from, and copies of them.
        unscored: the rows that `eval` leaves out, beside those with no label.
    """

    model: Any
    record: Record
    spec: DataSpec
    data: Dataset
    roles: Partition | None
    seen: np.ndarray
    unscored: np.ndarray
    notes: tuple[str, ...]

    @classmethod
    def open(cls, path: Path, references: Sequence[str], options: dict[str, Any]) -> "Trained":
        """`options` describe the data. Without a `source`, it is the data that the model learned from."""
        archive = models.read_archive(path)
        manifest, context = archive.manifest, archive.context
        _load_plugins(manifest, references, path)
        with _opening(str(path), manifest):
            model = _restored(archive)
        spec = DataSpec.parse(options if "source" in options else _own_data(manifest).model_dump() | options)
        data = load(spec, manifest.columns)
        familiar = _inputs_hash(data) == manifest.inputs_hash
        if not familiar and "source" not in options:
            raise UserError(
                f"{spec.source} has changed since {path} learned from it. To use it as new data, name it."
            )
        if not familiar and not manifest.portable:
            raise UserError(
                f"{path} cannot predict on a new graph: what {manifest.record.model} learned belongs to the "
                f"nodes of {manifest.record.dataset}. Train it again with the new nodes in the graph."
            )
        with _opening(str(path), manifest), threadpool_limits(manifest.record.threads):
            answers = answer_probe(model, context["probe"], data, manifest.portable)
            is_unchanged = answers_agree(answers, context)
        if not is_unchanged:
            versions = ", ".join(f"{name} {version}" for name, version in manifest.record.versions.items())
            raise UserError(
                f"{path} no longer gives the predictions that it was saved with, so its code or a library has "
                f"changed. Train it again, or go back to {versions}"
                + (" and its plug-in." if manifest.plugins else ".")
            )
        with _opening(str(path), manifest):
            roles = _own_split(context, data) if familiar else None
            if not familiar:
                context = _completed(context, manifest)
            seen = training_rows(data, context)
            unscored, left_out = _unscored(data, manifest.record, context, seen, familiar)
            notes = (*data.notes, *left_out, *beyond_training(data, context))
        return cls(model, manifest.record, spec, data, roles, seen, unscored, notes)

    def predict(self, rows: np.ndarray) -> Prediction:
        with threadpool_limits(self.record.threads):
            return self.model.predict(self.data.revealing(rows[:0]), rows)

    def predict_given_known(self, rows: np.ndarray) -> Prediction:
        """Each row's missing outputs, given those that the data holds for it."""
        given = self.predict(rows).given
        if given is None or isinstance(self.data, Graph):
            raise UserError(
                f"This {self.record.model} model has not learned to use known outputs. Leave out --use-known, "
                "or train a new one: gcrfbc-joint for labels, or gcrf with a graph for the regression task."
            )
        with threadpool_limits(self.record.threads):
            return given(self.data.targets[rows])

    def scored_rows(self) -> np.ndarray:
        """The labelled rows that are a fair test. In its own data, its test rows and those labelled since."""
        rows = np.setdiff1d(self.data.labelled, self.unscored)
        if len(rows):
            return rows
        if len(self.data.labelled) and np.isin(self.data.labelled, self.seen).all():
            reason = "The model learned from every labelled row of"
        else:
            reason = "There is no labelled test row in"
        raise UserError(
            f"{reason} {self.data.name}, so there is nothing to score. Name other, labelled data."
        )

    def _dependence(self) -> Dependence:
        data = self.data
        if isinstance(data, Graph) or data.times is None:
            return Dependence(data.groups.together)
        return Dependence(steps=steps_of(data.times))

    def evaluate(self) -> Record:
        rows = self.scored_rows()
        with threadpool_limits(self.record.threads):
            outcome = scored(self.model, self.data, rows, self._dependence())
        outcome["seconds"] = self.record.seconds | outcome["seconds"]
        outcome |= {
            "data_hash": self.data.hash,
            "sizes": self.record.sizes | {"test": len(rows)},
            "source": "eval",
        }
        if self.roles is None:
            outcome |= {"notes": list(self.data.cautions)}
            outcome |= {"dataset": self.data.name, "split": "all", "split_options": {}, "fold": None}
        return self.record.changed(**outcome)

    def role_of_each_row(self) -> np.ndarray:
        roles = np.full(
            self.data.features.shape[0], "new" if self.roles is None else "unlabelled", dtype=object
        )
        if self.roles is None:
            roles[self.seen] = "train"
        else:
            roles[self.data.labelled] = "unused"
            for part in _PARTS:
                roles[getattr(self.roles, part)] = part
        return roles


def _own_split(context: dict[str, np.ndarray], data: Dataset) -> Partition:
    every_row = np.arange(data.features.shape[0])
    for part in _PARTS:
        rows = context[part]
        if rows.ndim != 1 or rows.dtype.kind != "i" or not np.isin(rows, every_row).all():
            raise ValueError(f"its {part} rows are not row numbers of {data.name}.")
    return Partition(*(context[part] for part in _PARTS))


def _own_data(manifest: models.Manifest) -> DataSpec:
    """Only the user can say --trust, never a file."""
    return manifest.data.model_copy(update={"trust": None})


def _completed(context: dict[str, np.ndarray], manifest: models.Manifest) -> dict[str, np.ndarray]:
    """An older model's memory of its training rows is made again from its data, if that still lies unchanged."""
    if is_complete(context):
        return context
    with suppress(UserError):
        data = load(_own_data(manifest), manifest.columns)
        if _inputs_hash(data) == manifest.inputs_hash:
            return context | remember_rows(data, np.union1d(context["train"], context["validation"]))
    return context


def _unscored(
    data: Dataset, record: Record, context: dict[str, np.ndarray], seen: np.ndarray, familiar: bool
) -> tuple[np.ndarray, list[str]]:
    """The rows that would not be a fair test, with notes on those that a user might expect to be scored."""
    every_row, notes = np.arange(data.features.shape[0]), []
    of_known_groups = np.setdiff1d(rows_of_training_groups(data, context), seen)
    unscored = np.union1d(seen, of_known_groups)
    if familiar:
        # Its own test rows are fair, and so may be those that have been labelled since.
        labelled_then = context.get("labelled", every_row)
        unscored = np.setdiff1d(np.union1d(unscored, labelled_then), context["test"])
        if labelled_since := len(np.setdiff1d(data.labelled, np.union1d(unscored, context["test"]))):
            notes.append(f"Rows that have been labelled since training: {labelled_since:,}.")
    else:
        if len(seen):
            notes.append(f"{len(seen):,} of these rows are training rows, and are not scored.")
        if len(of_known_groups):
            notes.append(
                f"{len(of_known_groups):,} more share their '{data.schema.group}' with a training row, and are not "
                "scored. If the same ids mean something else here, give --group none."
            )
    was_split_otherwise = familiar and record.split in ("kfold", "random", "time")
    if data.held_out and not was_split_otherwise:
        unscored = np.union1d(unscored, np.setdiff1d(every_row, data.given[0].test))
    return unscored, notes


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
