"""What `train.py` works with: a worker's parts, and its duties beside learning."""
