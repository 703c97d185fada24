"""The one question to which a steer means yes."""

from .approval import Approval


class Pause(Approval):
    """It asks only whether to send the next request, which then carries the steer. It permits nothing."""
