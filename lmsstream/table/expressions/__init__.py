"""Expressions and formulas: parsed, checked, and computed on whole columns. No text is run."""
