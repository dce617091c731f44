"""What files and `update` share: options, schema, chunks to blocks, gaps and labels."""
