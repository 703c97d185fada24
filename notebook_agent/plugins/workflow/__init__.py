"""Graphs of tasks, and the one scheduler that runs them."""
