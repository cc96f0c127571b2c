"""Automatic MKL: Gaussian processes on the distances within each view, stacked on their held-out outputs.

`pipeline.fit_stacked_model` lists the steps in order, and `model.StackedModel` is the result.
"""
