"""The `BatchEnv` interface, and a file for each thing that steps one."""
