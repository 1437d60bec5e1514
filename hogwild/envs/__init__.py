"""Environments: finding them, their spaces, and adapters that give them one interface."""
