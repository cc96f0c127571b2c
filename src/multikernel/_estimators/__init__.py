"""The scikit-learn estimators that the package exports.

The estimators are dataclasses, so each parameter and its default are declared once, in the class that uses them.
The generated `__init__` only stores the parameters, as scikit-learn requires.
"""
