"""scikit-learn's estimators, wrappers and Pipelines."""
