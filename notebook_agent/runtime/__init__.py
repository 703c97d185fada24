"""The loop and everything that it calls."""
