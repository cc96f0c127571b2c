"""The per-fold scores of an earlier run of the comparison, which stand in for fitting the built-in models."""
