"""Checks on a user's data: target leakage, repeated subjects, outliers and distribution shift."""
