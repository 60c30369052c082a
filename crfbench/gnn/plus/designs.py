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


_DESIGNS = (
    Design(10, teleport=0.18, node_dropout=0.5, consistency=1.25),  # neighbours are alike, and labels few
    Design(1, teleport=0.05, convolve=True),  # neighbours' features tell more than a node's own
    Design(1, teleport=0.5, convolve=True, compatibility=True),  # neighbours differ in a regular way
    Design(0, teleport=0.18),  # the graph tells nothing
)


def designs(settings: PlusSettings) -> list[Design]:
    """Those that remain distinct once the user's own values replace theirs."""
    fixed = {name: value for name in Design._fields if (value := getattr(settings, name)) != "auto"}
    return list(dict.fromkeys(_without_idle_parts(design._replace(**fixed)) for design in _DESIGNS))


def _without_idle_parts(design: Design) -> Design:
    if design.iterations:
        return design
    return Design(0, convolve=design.convolve, consistency=design.consistency)
