"""The errors that users see. Each message names the cause and the next step."""


class AgentError(Exception):
    """The base of every error that this package raises on purpose."""


class SettingError(AgentError, ValueError):
    """A setting, flag, model name or tool definition cannot be used."""


class SessionError(AgentError):
    """The session log cannot be read or written."""


class TurnError(AgentError):
    """An answer was asked of a Turn that did not complete."""
