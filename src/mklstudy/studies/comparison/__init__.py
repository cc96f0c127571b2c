"""The main study: nested cross-validation of all models, with prespecified contrasts."""

_TARGET_PREDICTION_COUNT = 1000


def count_repeats(n_samples: int, min_repeats: int, max_repeats: int) -> int:
    """Return the number of cross-validation repeats. Small datasets get more, because their scores are noisier."""
    return max(min_repeats, min(max_repeats, _TARGET_PREDICTION_COUNT // max(n_samples, 1)))
