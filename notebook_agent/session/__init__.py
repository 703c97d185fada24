"""The Session: an append-only tree of entries, and the views that are folded from it."""
