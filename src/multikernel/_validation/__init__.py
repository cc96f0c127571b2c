"""Validation of the parameters and the data that users pass to the estimators."""
