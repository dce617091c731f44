"""Logistic and Poisson regression, by least squares that is weighted again in each pass."""
