"""The studies. Each has `settings`, a `protocol` that evaluates one model, and a `section` of the report."""
