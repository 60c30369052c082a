"""Controls that match their models, so that no CRF is credited with the gain of its base predictors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from crfbench.engine.variants import Variants
from crfbench.registry.tables import STACK, STACK_MATCHES


def with_matching_stacks(models: Sequence[Variants]) -> Iterator[Variants]:
    """`stack` takes the default bases and calibration of the models that it controls, once for each kind.

    What the user set for `stack` holds all the same.
    """
    followed = [each.entry.defaults for each in models if each.entry.control == STACK]
    for each in models:
        if each.entry.name != STACK or not followed:
            yield each
            continue
        open_keys = set(STACK_MATCHES) - each.fixed.keys() - each.grid.keys()
        versions = [{key: defaults[key] for key in open_keys & defaults.keys()} for defaults in followed]
        for place, changes in enumerate(versions):
            if changes not in versions[:place]:
                yield replace(each, fixed=changes | each.fixed)
