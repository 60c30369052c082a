"""The earlier methods that graph networks are compared with. docs/baselines.md describes each."""
