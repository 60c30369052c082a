"""One reader for each file format. A reader is imported only when a file needs it.

`delimited`, `workbook` and `frames` return a `sheet.Sheet` of cells, to which `cell_types` gives types. That makes a
`Relation`, which `arff` returns directly. `npz` and `pyg` return graphs, and `edge_lists` reads a sheet as edges.
"""
