"""`crfbench embed`."""

from crfbench.cli.groups import with_groups
from crfbench.cli.options import DEFAULT_OUT, Out, Sources
from crfbench.cli.output import Output
from crfbench.cli.saved import SavedModel
from crfbench.files import require_writable_folder


@with_groups
def embed(saved: SavedModel, sources: Sources, output: Output, out: Out = DEFAULT_OUT) -> None:
    """Lay out a saved network's layers with t-SNE, and store them as a record for `report`."""
    from crfbench.engine import embedding
    from crfbench.report.listings import listing
    from crfbench.store.folder import RecordFolder

    trained = saved.open(sources)
    require_writable_folder(out, "Choose another --out.")
    record = RecordFolder(out).put(embedding.embed(trained))
    entries = [
        {"layer": name} | each.model_dump(exclude={"points"}) for name, each in record.embeddings.items()
    ]
    notes = [
        "Both are measured before t-SNE. A higher silhouette means tighter classes; a lower edge_spread, "
        "neighbours that lie closer than other nodes do.",
        f"To see the pictures: crfbench report {out} --output report.html",
    ]
    output.show(listing(f"{record.model} on {record.dataset}", entries, notes))
