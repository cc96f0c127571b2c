"""Building blocks of the report: stored results, tables, figures and templates."""
