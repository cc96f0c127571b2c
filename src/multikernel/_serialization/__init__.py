"""Versioned pickle state of the estimators, and loading of the files of earlier releases."""
