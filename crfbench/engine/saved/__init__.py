"""One fit that is kept: trained, saved, opened again, and applied to data."""
