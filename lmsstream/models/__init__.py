"""A coreset to typed results: solvers, cross-validation, inference, their JSON, and prediction."""
