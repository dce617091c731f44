"""scikit-learn estimators, fitted on a coreset with the result that the full data gives."""
