"""Files and objects as tables: one protocol, and a module for each format."""
