"""What every contender may spend on a task."""

REQUESTS = 6
REPLY_TOKENS = 512
SECONDS = 400
