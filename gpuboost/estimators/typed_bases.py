"""scikit-learn's base classes, with stand-ins for mypy.

scikit-learn ships no types, and mypy lets a dataclass with an untyped base take any keyword. With
the stand-ins it rejects an unknown parameter. Other checkers read the real classes.
"""

from typing import Any

MYPY = False  # mypy alone takes a variable of this name to be true
if MYPY:

    class BaseEstimator:
        set_params: Any
        __setstate__: Any
        __sklearn_tags__: Any

        def __getattr__(self, name: str) -> Any: ...

    class ClassifierMixin: ...

    class RegressorMixin: ...

    class TransformerMixin: ...

else:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin

__all__ = ["BaseEstimator", "ClassifierMixin", "RegressorMixin", "TransformerMixin"]
