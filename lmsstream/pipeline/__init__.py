"""Sources to a coreset: the plan and its memory, the Dask run, checkpoints, and verifying."""
