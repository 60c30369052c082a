"""Options that several commands share are declared once, as the fields of a dataclass."""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

from crfbench.cli.inputs import DESTINATIONS, spare_inputs


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each dataclass parameter as its fields, and hand the command the dataclass."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (members[name].values() if name in groups else [own[name]])
    ]

    @functools.wraps(command)
    def regrouped(**values: Any) -> None:
        destinations = {f"--{key}": values[key] for key in DESTINATIONS if values.get(key)}
        built = {
            name: group(**{key: values.pop(key) for key in members[name]}) for name, group in groups.items()
        }
        with redirect_stdout(sys.stderr):  # so that a plug-in which prints cannot spoil the results
            spare_inputs(destinations, built | values)
            command(**built, **values)

    regrouped.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    regrouped.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return regrouped
