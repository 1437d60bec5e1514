"""The optional features, one in each folder. Deleting a folder removes that feature, and breaks no other.

A folder's `__init__.py` has its `Settings`, the `GROUP` of their keys, and any `FLAGS`.
Its `extension.py` has the hooks.
"""
