"""Time and memory, as ratios measured in one run. See `python -m benchmarks --help`."""
