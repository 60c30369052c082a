"""The tables of `list`, `data` and `--dry-run`."""

from collections.abc import Mapping, Sequence
from typing import Any

from crfbench import plugins
from crfbench.errors import UserError, unknown
from crfbench.registry import TASKS, ModelEntry, model_entry
from crfbench.report.document import ABSENT, Document, TextTable
from crfbench.spec import TaskName
from crfbench.spelling import setting, settings


def listing(title: str, entries: Sequence[Mapping[str, Any]], notes: Sequence[str] = ()) -> Document:
    """A table of plain values, whose first column says what each line is about."""
    columns = list(dict.fromkeys(key for entry in entries for key in entry))
    lines = [{key: _text(value) for key, value in entry.items()} for entry in entries]
    prose = [key for key in columns if any(isinstance(entry.get(key), str | list) for entry in entries)]
    return Document([TextTable(title, lines or [{"name": "(none)"}], columns[:1], prose, notes)], entries)


def joined(documents: Sequence[Document]) -> Document:
    return Document(
        [t for each in documents for t in each.tables], [d for each in documents for d in each.data]
    )


def facts_document(name: str, facts: Mapping[str, Any], notes: Sequence[str]) -> Document:
    lines = [{"fact": key.replace("_", " "), "value": _text(value)} for key, value in facts.items()]
    return Document(
        [TextTable(name, lines, ["fact"], ["value"], notes)], [{"name": name, **facts, "notes": list(notes)}]
    )


def models_document() -> Document:
    entries = [
        {"name": entry.name, "task": name, "summary": entry.summary}
        for name, task in TASKS.items()
        for entry in task.models
    ]
    entries += [
        {"name": name, "task": "", "summary": f"Plug-in: {home}"}
        for name, home in plugins.advertised().items()
    ]
    return listing("Models", entries, ["`crfbench list models NAME` gives a model's settings."])


def settings_document(model: str) -> Document:
    found = [(name, entry) for name, task in TASKS.items() if (entry := task.find(model))]
    if not found and plugins.is_reference(model):
        name = plugins.register(model).name
        found = [(task, entry) for task in TASKS if (entry := _adopted(task, name))]
        if not found:
            model_entry("node", name)  # which raises, and says why it suits no task
    if not found:
        raise unknown(
            "model", model, dict.fromkeys(entry.name for task in TASKS.values() for entry in task.models)
        )
    return joined([_settings_of(task, entry) for task, entry in found])


def _adopted(task: TaskName, plugin: str) -> ModelEntry | None:
    try:
        return model_entry(task, plugin)
    except UserError:  # it does not suit this task
        return None


def _settings_of(task: str, entry: ModelEntry) -> Document:
    space = {key: str(mark) for key, mark in entry.search_space().items()}
    described = [
        {
            "setting": key,
            "default": value,
            "search": space.get(key, ""),
            "meaning": entry.settings.meaning(key),
        }
        for key, value in entry.params().items()
    ]
    notes = [
        f"On {dataset}, as its source states: {settings(values)}" for dataset, values in entry.presets.items()
    ]
    tables = listing(
        f"{entry.name} ({task}): {entry.summary}", described or [{"setting": "(none)"}], notes
    ).tables
    data = {"name": entry.name, "task": task, "summary": entry.summary, "params": entry.params()}
    return Document(tables, [data | {"presets": entry.presets, "search": space}])


def _text(value: object) -> str:
    if value is None:
        return ABSENT
    return f"{value:,}" if type(value) is int else setting(value)
