"""Base predictors under a Gaussian field: the benchmark's models for tables, and the scikit-learn estimators."""
