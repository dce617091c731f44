"""The source of the machine code. Only its compiler imports it: see `kernel.native`."""
