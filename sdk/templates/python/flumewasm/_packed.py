"""Runs a function of one event over the flat buffers of `packed-interceptor`."""

from collections.abc import Callable

from wit_world.exports.packed import Batch, Verdicts

from ._event import (
    ALL_HEADERS,
    EDIT_CODE,
    KEEP_CODE,
    NEW_BODY,
    REJECT_CODE,
    REPLACE_CODE,
    Event,
    Verdict,
)
from ._json import Spans


def run(intercept: Callable[[Event], Verdict], events: Batch) -> Verdicts:
    text, bodies = events.header_text, events.bodies
    text_starts, header_starts = [0, *events.text_ends], [0, *events.header_ends]

    def read_headers(index: int) -> dict[str, str]:
        headers = {}
        for name in range(2 * header_starts[index], 2 * header_starts[index + 1], 2):
            start, middle, end = text_starts[name : name + 3]
            headers[text[start:middle].decode()] = text[middle:end].decode()
        return headers

    reply, spans = _Reply(), Spans()
    start = 0
    for index, end in enumerate(events.body_ends):
        event = Event(bodies[start:end], index, read_headers, spans)
        reply.add(event, intercept(event))
        start = end
    spans.is_running = False
    return reply.finish()


class _Reply:
    def __init__(self) -> None:
        self.codes = bytearray()
        self.replace_counts: list[int] = []
        self.bodies = bytearray()
        self.body_ends: list[int] = []
        self.header_text = bytearray()
        self.text_ends: list[int] = []
        self.header_ends: list[int] = []

    def add(self, event: Event, verdict: object) -> None:
        if not isinstance(verdict, Verdict):
            wanted = "KEEP, DROP or reject(reason)"
            raise TypeError(f"intercept must return {wanted}, not {verdict!r:.80}")
        code = verdict.code
        if code == REJECT_CODE:
            self.add_entry({}, verdict.reason.encode(errors="backslashreplace"))
        elif event._emitted:
            kept = [(event.headers, event.body)] if code == KEEP_CODE else []
            for headers, body in (*kept, *event._emitted):
                self.add_entry(headers, body)
            self.replace_counts.append(len(kept) + len(event._emitted))
            code = REPLACE_CODE
        elif code == KEEP_CODE:
            new_body = event.body is not event._arrived
            if new_body or event._headers is not None:
                self.add_entry(event._headers or {}, event.body if new_body else b"")
                code = EDIT_CODE + (NEW_BODY if new_body else 0)
                code += 0 if event._headers is None else ALL_HEADERS
        self.codes.append(code)

    def add_entry(self, headers: dict[str, str], body: bytes) -> None:
        text, ends = self.header_text, self.text_ends
        for name, value in headers.items():
            if not (isinstance(name, str) and isinstance(value, str)):
                raise TypeError(f"header {name!r} must be a str, not {value!r:.80}")
            text += name.encode()
            ends.append(len(text))
            text += value.encode()
            ends.append(len(text))
        self.header_ends.append(len(ends) // 2)
        if not isinstance(body, bytes | bytearray | memoryview):
            raise TypeError("event.body must be bytes; assign a str to event.text")
        self.bodies += body
        self.body_ends.append(len(self.bodies))

    def finish(self) -> Verdicts:
        entries = Batch(
            bytes(self.bodies),
            self.body_ends,
            bytes(self.header_text),
            self.text_ends,
            self.header_ends,
        )
        return Verdicts(bytes(self.codes), self.replace_counts, entries)
