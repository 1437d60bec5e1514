"""Settings: their schema, and how they are read, layered and migrated."""
