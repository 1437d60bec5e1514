"""Playing a saved model in its environment, for the commands and for Python alike."""
