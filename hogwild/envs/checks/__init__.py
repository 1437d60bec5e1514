"""What is tried on an environment, and read from its code, before a run."""
