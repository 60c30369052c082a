"""Graph networks, the CRF layer for them, and the classical methods that they are compared with.

`network` stacks `layers` into each architecture, and `model` trains one and predicts with it. A layer reads
its inputs from a `receptive_field`, and computes with `ops`.
"""
