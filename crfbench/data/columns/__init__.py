"""How a user's columns become features, targets, times and groups.

`table.build_table` and `graph.build_graph` run the steps in order. A column becomes a feature in `features`.
"""
