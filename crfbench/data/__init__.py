"""Finding, reading and generating data sets. The way in is `loading.load`.

A CSV column becomes a feature in `columns/features.py`: `choose_inputs` decides how it is read, and `encode` reads it.
The whole path of a CSV file is:

1. `sources.py` picks the reader for the file.
2. `formats/delimited.py` splits its text into a `Sheet` of cells.
3. `formats/cell_types.py` finds each column's type: numeric, date, nominal or free text. That makes a `Relation`.
4. `columns/roles.py` sets aside the targets, the id, the group and the split.
5. `columns/features.py` encodes the other columns as features, and `columns/targets.py` reads the targets.
6. `audit.py` looks for leaks and other causes of a misleading score.

`named/` holds the data sets that have a name. `graphs.py` and `neighbours.py` build graphs for all the readers.
"""
