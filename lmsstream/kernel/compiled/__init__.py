"""The source of the machine code. It is imported only to compile it: see `kernel.native`."""
