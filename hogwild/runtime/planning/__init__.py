"""The steps from what the user asked for to a plan."""
