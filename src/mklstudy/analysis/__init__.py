"""The findings on a user's dataset: how well its target is predicted, and from which views and columns."""
