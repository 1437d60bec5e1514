"""Learning to act as a teacher does, or as its logs show, beside learning from rewards."""
