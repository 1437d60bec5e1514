"""Training across a Ray cluster. Nothing outside this package imports Ray, and nothing imports it unasked."""
