"""Is multiple kernel learning better than other classifiers? The study behind the Snakefile."""

__version__ = "0.3.0"
