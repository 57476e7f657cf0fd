"""Write a flumewasm interceptor as one function of an event.

`plugin.py` defines `intercept(event)`, and may define:

- `NAME` and `VERSION`, which the operator sees;
- `SETTINGS`, each setting's name and one line of help;
- `CAPABILITIES`, a list that may hold "stateless" and "headers-only";
- `configure()`, which runs once `settings` is filled and may raise `Refusal`.

The plugin has no files when it runs, so import every module at the top of a file.
"""

from . import host
from ._event import DROP, KEEP, Event, Verdict, reject

__all__ = ["DROP", "KEEP", "Event", "Refusal", "Verdict", "host", "reject", "settings"]

settings: dict[str, str] = {}
"""The operator's settings. It is still empty while modules are being imported."""


class Refusal(Exception):
    """Why `configure` cannot accept a setting: `Refusal("port", "is too large")`."""

    def __init__(self, setting: str, problem: str) -> None:
        super().__init__(f"`{setting}` {problem}")
