"""Released constants that have become keys of a preset."""

NOVELTY, LOG_BARRIER = 0.1, 0.02
