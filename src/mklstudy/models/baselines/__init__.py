"""The baselines that MKL is compared with."""
