"""Benchmarks of `multikernel` against baselines and peer libraries. Run `python -m benchmarks --help`."""
