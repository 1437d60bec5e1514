"""`hogwild tune`: a search for settings, whose winner is confirmed on fresh seeds."""
