"""Fields of JSON bodies, which the agent finds for a whole batch at once."""

import json
import re

from wit_world.imports import json as _agent

ESCAPED = 1 << 31
"""Is added to the end of a string that has escapes, and of a container that has blanks."""

_HALF_A_PAIR = re.compile("[\ud800-\udfff]")

_paths: list[str] = []
_is_configured = False


class JsonPath:
    """Dotted names and indexes, for `Event.field`: `user.id`, `items[0].sku`, `["a.b"]`.

    Make at most 64, at the top of a module or in `configure`. A bad one stops the start.
    """

    __slots__ = ("_place",)

    def __init__(self, path: str) -> None:
        if _is_configured:
            raise RuntimeError("make a JsonPath at the top of a module or in configure")
        if not isinstance(path, str):
            raise TypeError(f"a JSON path must be a str, not {path!r:.80}")
        if path not in _paths:
            _paths.append(path)
        self._place = 2 * (1 + _paths.index(path))


def check_paths() -> None:
    """Ends the making of paths. The bindings raise `Err` if the agent refuses one."""
    global _is_configured
    _is_configured = True
    _agent.select(_paths)


class Spans:
    """What `select` in wit/plugin.wit says of one batch. It is asked on first use."""

    __slots__ = ("is_running", "numbers", "per_event")

    def __init__(self) -> None:
        self.is_running = True
        self.numbers: list[int] = []
        self.per_event = 2 * (1 + len(_paths))

    def ask(self) -> list[int]:
        if not self.is_running:
            raise RuntimeError("read an event's fields before intercept returns")
        self.numbers = _agent.select(_paths)
        return self.numbers


def unescape(string: bytes) -> str:
    """Half a surrogate pair becomes U+FFFD, since it could go into no header or body."""
    return _HALF_A_PAIR.sub("\ufffd", json.loads(string.decode()))
