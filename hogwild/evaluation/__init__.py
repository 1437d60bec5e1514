"""Greedy episodes, their scores, and the protocol that says "solved" from them."""
