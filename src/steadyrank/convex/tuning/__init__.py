"""The paper's estimator with offsets, a weighted norm and cross-validation, for `fit(method="convex")`."""
