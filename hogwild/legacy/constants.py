"""Released constants that no run reads any more."""

NOVELTY, LOG_BARRIER = 0.1, 0.02
LONG_HELD_FRAMES = 4
