"""Models that `mklstudy compare` has saved."""

from mklstudy.saved.loading import load_model
from mklstudy.saved.model import SavedModel

__all__ = ["SavedModel", "load_model"]
