"""How often a real model reaches the right answer, in this harness and in two peers."""
