"""Delimited text and JSON Lines: finding the table, cutting it between records, and parsing it."""
