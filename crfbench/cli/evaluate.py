"""`crfbench eval`."""

from crfbench.cli.groups import with_groups
from crfbench.cli.options import Metrics, Sources, listed
from crfbench.cli.output import Output
from crfbench.cli.saved import SavedModel


@with_groups
def evaluate(saved: SavedModel, sources: Sources, output: Output, metric: Metrics = None) -> None:
    """Score a saved model on its own test rows, or on every labelled row of other data."""
    output.show_records([saved.open(sources).evaluate()], listed(metric))
