"""The coreset: the value, its file, merging, the tree and the stream."""
