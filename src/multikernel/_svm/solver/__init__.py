"""Solvers of the SVM dual problem."""
