"""A coreset to a fitted model: solvers, cross-validation, inference, prediction and plots."""
