"""Reading a table again for a model that its coreset has given, and what such passes add up."""
