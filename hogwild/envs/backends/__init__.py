"""A file for each thing that can step a batch of environments."""
