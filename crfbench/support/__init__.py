"""What any part may use: files, hashes, limits, compilation, timing, spelling, and a model's saved state."""
