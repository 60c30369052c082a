"""The forms of crf-plus among which validation chooses."""

from typing import NamedTuple

from crfbench.settings.networks import PlusSettings


class Design(NamedTuple):
    """The settings that may be `auto`."""

    iterations: int
    teleport: float = 1.0
    convolve: bool = False
    compatibility: bool = False
    node_dropout: float = 0.0
    consistency: float = 0.0
    temperature: float = 0.55
    balance: float = 0.0


_DEEP = Design(10, teleport=0.16, node_dropout=0.55, consistency=2.0)
_DESIGNS = (
    _DEEP,  # neighbours are alike, and labels few
    _DEEP._replace(consistency=1.25, temperature=0.2, balance=0.2),  # the same, taught more firmly
    Design(1, teleport=0.05, convolve=True),  # neighbours' features tell more than a node's own
    Design(1, teleport=0.5, convolve=True, compatibility=True),  # neighbours differ in a regular way
    Design(0, teleport=_DEEP.teleport),  # the graph tells nothing
)


def designs(settings: PlusSettings) -> list[Design]:
    """Those that remain distinct once the user's own values replace theirs."""
    fixed = {name: value for name in Design._fields if (value := getattr(settings, name)) != "auto"}
    return list(dict.fromkeys(_without_idle_parts(design._replace(**fixed)) for design in _DESIGNS))


def _without_idle_parts(design: Design) -> Design:
    idle = [] if design.iterations else ["teleport", "compatibility", "node_dropout"]
    idle += [] if design.consistency else ["temperature", "balance"]
    return design._replace(**{name: Design._field_defaults[name] for name in idle})
