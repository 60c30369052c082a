"""Gaussian conditional random fields over the outputs of base predictors.

`GCRF` is for real targets and `GCRFBC` for binary labels. Both take base predictions that you have already
made. `crfbench.GCRFRegressor` and `crfbench.GCRFClassifier` start from features instead.

The submodules are internal:
    regression, classification, base: the two models.
    inputs, similarities, arrays: the checks on their arguments.
    field, likelihoods, linalg: the dense solver. `sparse` is the one for many outputs, and `solvers` chooses.
    bound, fast, pairwise: the objectives of `GCRFBC` that integrate over the latent variables.
    search, optimise: the search for the weights.
    joint: a Gaussian copula over labels.
"""

from crfbench.gcrf.classification import GCRFBC
from crfbench.gcrf.regression import GCRF

__all__ = ["GCRF", "GCRFBC"]
