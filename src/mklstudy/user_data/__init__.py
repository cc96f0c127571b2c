"""Assemble a user's files into a `Dataset` (`reader`), or into new samples for a saved model (`new_samples`).

This is the layer above `io`, `tasks` and `quality_checks`.
"""
