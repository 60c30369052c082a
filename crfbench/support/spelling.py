"""Settings and lists of names as a user would type them."""

from collections.abc import Iterable, Mapping


def setting(value: object) -> str:
    """A setting as one would type it."""
    if value is None:
        return "auto"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return ",".join(map(setting, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def settings(values: Mapping[str, object]) -> str:
    return " ".join(f"{key}={setting(value)}" for key, value in values.items())


def with_settings(model: str, values: Mapping[str, object]) -> str:
    return f"{model} {settings(values)}".strip()


def names_in(texts: str | Iterable[str] | None) -> list[str]:
    """The distinct names in one text or several, each of which may join names with commas."""
    joined = texts if isinstance(texts, str) else ",".join(texts or ())
    names = (name.strip() for name in joined.split(","))
    return list(dict.fromkeys(filter(None, names)))
