"""A joint distribution of labels: a latent Gaussian with signed correlations behind given probabilities."""
