"""Collecting rollouts, shaping them, and learning from them."""
