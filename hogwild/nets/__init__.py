"""The parts that a policy network is made of."""
