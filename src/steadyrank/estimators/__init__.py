"""scikit-learn transformers."""

from steadyrank.estimators.imputer import RobustImputer
from steadyrank.estimators.pca import RobustPCA

__all__ = ["RobustImputer", "RobustPCA"]
