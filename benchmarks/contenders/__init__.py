"""One program for each harness. Each takes a server's URL, streams one task, and prints the answer."""
