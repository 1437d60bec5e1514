"""What the processes of a run share, and the messages that they send."""
