"""Writes a policy in a format that runs without hogwild. One file for each format."""
