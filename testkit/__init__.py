"""Scripted models, projects and simulations that tests and benchmarks share. It is not shipped."""
