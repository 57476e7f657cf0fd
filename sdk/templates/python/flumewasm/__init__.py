"""Write a flumewasm interceptor as one function of an event.

`plugin.py` defines `intercept(event)`, and may define:

- `NAME` and `VERSION`, which the operator sees;
- `SETTINGS`, each setting's name and one line of help;
- `CAPABILITIES`, a list that may hold "stateless" and "headers-only";
- `configure()`, which runs once `settings` is filled and may raise `Refusal`.

A file that the operator grants is opened by its name, as in `open("cities")`. Do that
in `configure`, since the top of a module runs when the plugin is built.
"""

from . import host
from ._event import DROP, KEEP, Event, Verdict, reject
from ._json import JsonPath

__all__ = ["DROP", "KEEP", "Event", "JsonPath", "Refusal", "Verdict", "host", "reject", "settings"]

settings: dict[str, str] = {}
"""The operator's settings. It is still empty while modules are being imported."""


class Refusal(Exception):
    """Why `configure` cannot accept a setting: `Refusal("port", "is too large")`."""

    def __init__(self, setting: str, problem: str) -> None:
        super().__init__(f"`{setting}` {problem}")
