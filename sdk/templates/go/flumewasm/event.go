package flumewasm

import (
	"bytes"
	"maps"
)

// The codes of `verdicts` in wit/plugin.wit.
const (
	codeKeep = iota
	codeDrop
	codeReject
	codeReplace
	codeEdit

	// These are added to codeEdit.
	withNewBody    = 1
	withAllHeaders = 2
)

// Verdict says what becomes of an event: [Keep], [Drop] or [Reject].
type Verdict struct {
	code   byte
	reason string
}

var (
	// Keep passes the event on, with any edits.
	Keep = Verdict{code: codeKeep}
	// Drop discards the event on purpose. It is counted and gone.
	Drop = Verdict{code: codeDrop}
)

// Reject makes the event, as the source read it, a dead letter with this reason.
func Reject(reason string) Verdict { return Verdict{codeReject, reason} }

// Event is valid until Intercept returns. Its edits count if the verdict is [Keep].
type Event struct {
	events  *batch
	index   int
	body    []byte
	copied  bool
	newBody bool
	headers map[string]string
	emitted []entry
}

type entry struct {
	headers map[string]string
	body    []byte
}

// Body returns the body, which may be any bytes. Only [Event.SetBody] changes it.
func (e *Event) Body() []byte {
	// Fields are read from the batch, which a write to these bytes must not reach.
	if len(paths) > 0 && !e.newBody && !e.copied {
		e.body, e.copied = bytes.Clone(e.body), true
	}
	return e.body
}

// SetBody replaces the body.
func (e *Event) SetBody(body []byte) { e.body, e.newBody = body, true }

// Headers returns values by name, in a map that may be edited. It is decoded on first use.
func (e *Event) Headers() map[string]string {
	if e.headers == nil {
		e.headers = e.events.headers(e.index)
	}
	return e.headers
}

// Emit passes on a further event after this one, or with [Drop] in its place.
func (e *Event) Emit(headers map[string]string, body []byte) {
	e.emitted = append(e.emitted, entry{maps.Clone(headers), bytes.Clone(body)})
}
