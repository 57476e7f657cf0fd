package flumewasm

// Fields of JSON bodies, which the agent finds for a whole batch at once.

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unsafe"
)

// escaped is added to the end of a string that has escapes, and of a container that has blanks.
const escaped = 1 << 31

var (
	paths      []string
	configured bool
)

//go:wasmimport flumewasm:runtime/json@0.1.0 select
func agentSelect(paths, count uint32, answer unsafe.Pointer)

// JSONPath leads to a field of a body. Only [NewJSONPath] makes a usable one.
type JSONPath struct{ place int }

// NewJSONPath takes dotted names and indexes: user.id, items[0].sku, ["a.b"]. Make at most 64,
// while the package is initialised or in Configure. A bad one stops the start.
func NewJSONPath(path string) JSONPath {
	if configured {
		panic("make a JSONPath while the package is initialised or in Configure")
	}
	if !slices.Contains(paths, path) {
		paths = append(paths, path)
	}
	return JSONPath{1 + slices.Index(paths, path)}
}

// selectSpans returns the spans of all paths in the running batch, which has so many events.
func selectSpans(events int) ([][2]uint32, error) {
	texts := make([]list, len(paths))
	for place, path := range paths {
		texts[place] = lendText(path)
	}
	asked := lend(texts)
	// A refusal quotes a path of at most 1,024 bytes.
	reserve(max(8*events*(1+len(paths)), 8<<10))
	agentSelect(asked.address, asked.length, unsafe.Pointer(&answer))
	// The first byte tells the cases apart, and either one begins four bytes in.
	given := list{answer.lists[0].length, answer.lists[1].address}
	if failed := uint8(answer.lists[0].address) != 0; failed {
		return nil, errors.New(takeText(given))
	}
	return take[[2]uint32](list{given.address, given.length / 2}), nil
}

// checkPaths ends the making of paths.
func checkPaths() error {
	configured = true
	_, err := selectSpans(0)
	return err
}

// span is of the whole document for place 0.
func (e *Event) span(place int) (start, end uint32) {
	events := e.events
	if events.spans == nil {
		// The paths have been checked.
		events.spans, _ = selectSpans(len(events.bodyEnds))
	}
	span := events.spans[e.index*(1+len(paths))+place]
	return span[0], span[1] &^ escaped
}

// IsJSON reports whether the body, as it arrived, is a JSON object or array.
func (e *Event) IsJSON() bool {
	_, end := e.span(0)
	return end != 0
}

// RawField returns the JSON at path as it is written, or nil if there is none. It is a part of the
// body as it arrived, and must not be written to.
func (e *Event) RawField(path JSONPath) []byte {
	start, end := e.span(path.place)
	if end == 0 {
		return nil
	}
	return item(e.events.bodies, e.events.bodyEnds, e.index)[start:end:end]
}

// Field returns the content of the string at path, or a number or boolean as it is written. For
// null, an object, an array or no value, ok is false.
func (e *Event) Field(path JSONPath) (text string, ok bool) {
	raw := e.RawField(path)
	if raw == nil || raw[0] == 'n' || raw[0] == '{' || raw[0] == '[' {
		return "", false
	}
	if raw[0] != '"' {
		return string(raw), true
	}
	return unescape(raw[1 : len(raw)-1]), true
}

// unescape makes U+FFFD of half a surrogate pair.
func unescape(written []byte) string {
	var text strings.Builder
	text.Grow(len(written))
	for {
		plain, rest, found := bytes.Cut(written, []byte(`\`))
		text.Write(plain)
		if !found {
			return text.String()
		}
		if rest[0] != 'u' {
			text.WriteByte("\"\\/\b\f\n\r\t"[strings.IndexByte(`"\/bfnrt`, rest[0])])
			written = rest[1:]
			continue
		}
		var units []uint16
		for written = written[len(plain):]; bytes.HasPrefix(written, []byte(`\u`)); {
			unit, _ := strconv.ParseUint(string(written[2:6]), 16, 16)
			units, written = append(units, uint16(unit)), written[6:]
		}
		text.WriteString(string(utf16.Decode(units)))
	}
}
