"""Delimited text: finding the table, cutting it between records, and parsing it."""
