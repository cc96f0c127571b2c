"""Encoding of validated tables, and scaling of each type of feature."""
