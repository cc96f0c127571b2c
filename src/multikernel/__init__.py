"""Multiple kernel learning for scikit-learn."""

from multikernel import weighting
from multikernel._estimators.auto import AutoMKLClassifier, AutoMKLRegressor
from multikernel._estimators.localized import LocalizedMKLClassifier, LocalizedMKLOneClass, LocalizedMKLRegressor
from multikernel._estimators.survival import AutoMKLSurvival
from multikernel._estimators.svm import MKLClassifier, MKLRegressor
from multikernel._serialization.loading import load

__all__ = [
    "AutoMKLClassifier",
    "AutoMKLRegressor",
    "AutoMKLSurvival",
    "LocalizedMKLClassifier",
    "LocalizedMKLOneClass",
    "LocalizedMKLRegressor",
    "MKLClassifier",
    "MKLRegressor",
    "load",
]

# Pickles refer to a class by its __module__, so that must be the public, stable module.
for _name in __all__:
    globals()[_name].__module__ = __name__
for _name in weighting.__all__:
    getattr(weighting, _name).__module__ = weighting.__name__
