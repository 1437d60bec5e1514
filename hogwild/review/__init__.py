"""`hogwild report`: what a reviewer must know before a policy goes into a plant."""
