"""The Gaussian field over many outputs on sparse graphs, in memory linear in the edges."""
