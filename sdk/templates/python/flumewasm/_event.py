"""One event, and what a plugin may do with it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ._json import ESCAPED, JsonPath, Spans, unescape

# The codes of `verdicts` in wit/plugin.wit.
KEEP_CODE, DROP_CODE, REJECT_CODE, REPLACE_CODE, EDIT_CODE = range(5)
NEW_BODY, ALL_HEADERS = 1, 2

_QUOTE = ord('"')
# How null, an object and an array begin.
_NO_TEXT = frozenset(b"n{[")


@dataclass(frozen=True, slots=True)
class Verdict:
    """What becomes of an event: `KEEP`, `DROP` or `reject(reason)`."""

    code: int
    reason: str = ""


KEEP = Verdict(KEEP_CODE)
"""Passes the event on, with any edits."""

DROP = Verdict(DROP_CODE)
"""Discards the event on purpose. It is counted and gone."""


def reject(reason: object) -> Verdict:
    """Makes the event, as the source read it, a dead letter with this reason."""
    return Verdict(REJECT_CODE, str(reason))


class Event:
    """Change `headers`, `body` or `text`; the edits count if the verdict is `KEEP`."""

    __slots__ = ("_arrived", "_emitted", "_headers", "_index", "_read_headers", "_spans", "body")

    def __init__(
        self, body: bytes, index: int, read_headers: Callable[[int], dict[str, str]], spans: Spans
    ) -> None:
        self.body = self._arrived = body
        self._spans = spans
        self._index = index
        self._read_headers = read_headers
        self._headers: dict[str, str] | None = None
        self._emitted: tuple[()] | list[tuple[dict[str, str], bytes]] = ()

    @property
    def headers(self) -> dict[str, str]:
        """Values by name. They are decoded on first use."""
        if self._headers is None:
            self._headers = self._read_headers(self._index)
        return self._headers

    @headers.setter
    def headers(self, headers: dict[str, str]) -> None:
        self._headers = headers

    @property
    def text(self) -> str:
        """The body as text, with U+FFFD for whatever is not UTF-8."""
        return self.body.decode(errors="replace")

    @text.setter
    def text(self, text: str) -> None:
        self.body = text.encode()

    @property
    def is_json(self) -> bool:
        """Whether the body, as it arrived, is a JSON object or array."""
        spans = self._spans
        return (spans.numbers or spans.ask())[self._index * spans.per_event + 1] != 0

    def field(self, path: JsonPath) -> str | None:
        """A string's content, or a number or boolean as written, in the body as it arrived.

        It is `None` for null, an object, an array or no value.
        """
        spans, body = self._spans, self._arrived
        numbers, at = spans.numbers or spans.ask(), self._index * spans.per_event + path._place
        start, end = numbers[at], numbers[at + 1]
        if not end or body[start] in _NO_TEXT:
            return None
        if body[start] != _QUOTE:
            return body[start:end].decode()
        if end < ESCAPED:
            return body[start + 1 : end - 1].decode()
        return unescape(body[start : end - ESCAPED])

    def raw_field(self, path: JsonPath) -> str | None:
        """Any value as it is written, for `json.loads`, or `None` if there is none."""
        spans = self._spans
        numbers, at = spans.numbers or spans.ask(), self._index * spans.per_event + path._place
        end = numbers[at + 1] % ESCAPED
        return self._arrived[numbers[at] : end].decode() if end else None

    def emit(self, headers: Mapping[str, str], body: bytes | str) -> None:
        """Passes on a further event after this one, or with `DROP` in its place."""
        if isinstance(self._emitted, tuple):
            self._emitted = []
        data = body.encode() if isinstance(body, str) else body
        self._emitted.append((dict(headers), data))
