"""Learning from the rollout that was just collected."""
