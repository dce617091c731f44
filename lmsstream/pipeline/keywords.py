"""The keyword arguments that say how a pass is run, and not what it keeps."""

from lmsstream.table.options import READING

RESOURCES = ("workers", "memory", "scheduler")
RUNNING = (*RESOURCES, "progress", "allow_repeats")
FOR_PASSES = (*RUNNING, "checkpoint_every")  # which change no row that a fit reads
# What a coreset's sources take when they are read again.
FOR_DATA = (*READING, "na_values", "keep_values", *RESOURCES, "progress", "checkpoint_every")
