"""Which column of a table of nodes an edge list refers to."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from crfbench.data.pairs import NearMiss, Pairs, UnknownNode, join
from crfbench.data.relation import Relation
from crfbench.data.roles import Roles, is_key
from crfbench.data.selection import listing
from crfbench.data.sheets import Sheet
from crfbench.errors import UserError


def joined_nodes(
    relation: Relation, edges: Sheet, roles: Roles, taken: Collection[str]
) -> tuple[str | None, Pairs]:
    """The id column and the edges. If no id is settled, it is the one column that fits every edge.

    Only in a table with nothing like an id do the edges count the rows.
    """
    if not roles.id and (fits := _fitting(relation, edges, taken)):
        if len(fits) > 1:
            raise UserError(f"The edges match each of {listing(list(fits))}. Choose one with --id.")
        return fits.popitem()
    if not (id := roles.best_id):
        what = f"a row of {relation.source}, counted from 0, and no column matches every edge. Give --id"
        pairs = join(edges, [str(row) for row in range(len(relation))], what)
        return None, replace(pairs, notes=("The edges count the rows from 0.", *pairs.notes))
    try:
        return id, join(edges, _node_names(relation, id), f"in the column '{id}' of {relation.source}")
    except UnknownNode as error:
        for name in _fitting(relation, edges, {*taken, id}):
            raise UserError(
                f"{error} The column that matches the edges is '{name}': give --id {name}."
            ) from None
        raise


def _node_names(relation: Relation, id: str) -> np.ndarray:
    names = relation.text(id)
    distinct = set(names)
    if "" in distinct:
        raise relation.refusal(id, int((names == "").argmax()), "and each node needs an id.")
    if len(distinct) < len(names):
        first, again = np.flatnonzero(names == Counter(names).most_common(1)[0][0])[:2]
        raise relation.refusal(
            id, again, f"as it is in {relation.locate(first)}. Each node needs its own id."
        )
    return names


def _fitting(relation: Relation, sheet: Sheet, taken: Collection[str]) -> dict[str, Pairs]:
    """The columns that the edges name. If there is none, one that they nearly name is the error."""
    fits, near_miss = {}, None
    for name in relation.names:
        if name not in taken and is_key(relation, name):
            try:
                fits[name] = join(sheet, relation.text(name), f"in the column '{name}' of {relation.source}")
            except UnknownNode as error:
                near_miss = error if isinstance(error, NearMiss) else near_miss
    if near_miss and not fits:
        raise near_miss
    return {name: pairs for name, pairs in fits.items() if pairs.named}
