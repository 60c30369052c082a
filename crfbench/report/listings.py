"""The tables of `list`, `data` and `--dry-run`."""

from collections.abc import Mapping, Sequence

from crfbench.errors import UserError, unknown
from crfbench.plugins import loading as plugins
from crfbench.registry import TASKS, ModelEntry, model_entry
from crfbench.report.document import ABSENT, Document, TextTable
from crfbench.spec import TaskName
from crfbench.support.spelling import setting, settings


def listing(title: str, entries: Sequence[Mapping[str, object]], notes: Sequence[str] = ()) -> Document:
    """A table of plain values, whose first column says what each line is about."""
    columns = list(dict.fromkeys(key for entry in entries for key in entry))
    lines = [{key: _text(value) for key, value in entry.items()} for entry in entries]
    prose = [key for key in columns if any(isinstance(entry.get(key), str | list) for entry in entries)]
    table = TextTable(title, lines or [{"name": "(none)"}], keys=columns[:1], prose=prose, notes=notes)
    return Document([table], entries)


def joined(documents: Sequence[Document]) -> Document:
    tables = [table for document in documents for table in document.tables]
    data = [entry for document in documents for entry in document.data]
    return Document(tables, data)


def facts_document(name: str, facts: Mapping[str, object], notes: Sequence[str]) -> Document:
    lines = [{"fact": key.replace("_", " "), "value": _text(value)} for key, value in facts.items()]
    table = TextTable(name, lines, keys=["fact"], prose=["value"], notes=notes)
    return Document([table], [{"name": name, **facts, "notes": list(notes)}])


def models_document() -> Document:
    entries = []
    for task_name, task in TASKS.items():
        for entry in task.models:
            entries.append({"name": entry.name, "task": task_name, "summary": entry.summary})
    for name, reference in plugins.advertised().items():
        entries.append({"name": name, "task": "", "summary": f"Plug-in: {reference}"})
    return listing("Models", entries, ["`crfbench list models NAME` gives a model's settings."])


def settings_document(model: str) -> Document:
    """A model's settings, for each task that it serves."""
    entries = _built_in_entries(model)
    if not entries and plugins.is_reference(model):
        entries = _plugin_entries(plugins.register(model).name)
    if not entries:
        known = dict.fromkeys(entry.name for task in TASKS.values() for entry in task.models)
        raise unknown("model", model, known)
    return joined([_settings_in_task(task, entry) for task, entry in entries.items()])


def _built_in_entries(model: str) -> dict[TaskName, ModelEntry]:
    found = {name: task.find(model) for name, task in TASKS.items()}
    return {name: entry for name, entry in found.items() if entry}


def _plugin_entries(plugin: str) -> dict[TaskName, ModelEntry]:
    """Its entry for each task that it suits. If it suits none, the first task's reason is raised."""
    entries = {}
    refusals = []
    for task in TASKS:
        try:
            entries[task] = model_entry(task, plugin)
        except UserError as refusal:
            refusals.append(refusal)
    if not entries:
        raise refusals[0]
    return entries


def _settings_in_task(task: str, entry: ModelEntry) -> Document:
    defaults = entry.params()
    space = {key: str(values) for key, values in entry.search_space().items()}
    lines = [
        {
            "setting": key,
            "default": value,
            "search": space.get(key, ""),
            "meaning": entry.settings.meaning(key),
        }
        for key, value in defaults.items()
    ]
    notes = [
        f"On {dataset}, as its source states: {settings(values)}" for dataset, values in entry.presets.items()
    ]
    title = f"{entry.name} ({task}): {entry.summary}"
    tables = listing(title, lines or [{"setting": "(none)"}], notes).tables
    data = {
        "name": entry.name,
        "task": task,
        "summary": entry.summary,
        "params": defaults,
        "presets": entry.presets,
        "search": space,
    }
    return Document(tables, [data])


def _text(value: object) -> str:
    if value is None:
        return ABSENT
    return f"{value:,}" if type(value) is int else setting(value)
