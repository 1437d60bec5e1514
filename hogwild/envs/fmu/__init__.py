"""A Functional Mock-up Unit (FMU), which is a compiled model from a tool such as Simulink, as an environment."""
