"""Tables among the named arrays of an HDF5 file, a Zarr store or a NumPy file."""
