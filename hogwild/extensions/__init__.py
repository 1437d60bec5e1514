"""The optional features, one in each folder. Deleting a folder removes that feature, and breaks no other.

A folder's `__init__.py` has its `Settings`, and `create`, which returns the extensions that those ask for.
"""
