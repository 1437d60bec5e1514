"""What changes a reward before it is learnt from. Scores stay raw."""
