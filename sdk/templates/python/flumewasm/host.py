"""What the agent does for a plugin. Call these from `configure` or `intercept`."""

from componentize_py_types import Err
from wit_world.imports import host as _agent


def debug(message: object) -> None:
    """Writes a line to the agent's log. The agent limits the rate of all levels."""
    _agent.log(_agent.Level.DEBUG, _printable(message))


def info(message: object) -> None:
    """Writes a line to the agent's log, as `print` does."""
    _agent.log(_agent.Level.INFO, _printable(message))


def warn(message: object) -> None:
    """Writes a warning to the agent's log."""
    _agent.log(_agent.Level.WARN, _printable(message))


def error(message: object) -> None:
    """Writes an error to the agent's log."""
    _agent.log(_agent.Level.ERROR, _printable(message))


def count(name: str, amount: int = 1) -> None:
    """Adds to a counter that `plugin list` and the metrics show."""
    _agent.count(name, amount)


def now() -> int:
    """Milliseconds since the Unix epoch."""
    return _agent.now()


def random(length: int) -> bytes:
    """Cryptographically secure bytes, at most 1 MiB."""
    return _agent.random(length)


def machine() -> _agent.Machine:
    """The `name`, `canonical_name` and `address` of the agent's machine."""
    return _agent.this_machine()


def zone_offset(zone: str, instant: int) -> int:
    """Seconds east of UTC in `zone` at `instant`, in milliseconds since the epoch.

    A zone is an IANA name, an offset such as "GMT+8", or "" for the agent's own.
    """
    try:
        return _agent.zone_at(zone, instant).offset
    except Err as failure:
        raise ValueError(failure.value) from None


def _printable(message: object) -> str:
    """Half a surrogate pair, which JSON can hold, cannot cross to the agent."""
    return str(message).encode(errors="backslashreplace").decode()
