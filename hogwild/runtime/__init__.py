"""Plans a run, starts its processes, and sees it to its end."""
