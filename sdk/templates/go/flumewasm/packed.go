package flumewasm

// Runs a function of one event over the flat buffers of `packed-interceptor`.

import "slices"

// batch is the WIT's record of that name, and what the agent has said of its JSON.
type batch struct {
	bodies     []byte
	bodyEnds   []uint32
	headerText []byte
	textEnds   []uint32
	headerEnds []uint32
	spans      [][2]uint32
}

func span(ends []uint32, index int) (start, end int) {
	if index > 0 {
		start = int(ends[index-1])
	}
	return start, int(ends[index])
}

// item has no spare capacity, so that appending to it cannot reach the next one.
func item(items []byte, ends []uint32, index int) []byte {
	start, end := span(ends, index)
	return items[start:end:end]
}

func (b *batch) headers(index int) map[string]string {
	first, end := span(b.headerEnds, index)
	headers := make(map[string]string, end-first)
	for header := first; header < end; header++ {
		name := item(b.headerText, b.textEnds, 2*header)
		headers[string(name)] = string(item(b.headerText, b.textEnds, 2*header+1))
	}
	return headers
}

func (b *batch) addText(text string) {
	b.headerText = append(b.headerText, validText(text)...)
	b.textEnds = append(b.textEnds, uint32(len(b.headerText)))
}

func (b *batch) add(event entry) {
	// Sorted, since a map's order would make equal events differ.
	names := make([]string, 0, 16)
	for name := range event.headers {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		b.addText(name)
		b.addText(event.headers[name])
	}
	b.headerEnds = append(b.headerEnds, uint32(len(b.textEnds)/2))
	b.bodies = append(b.bodies, event.body...)
	b.bodyEnds = append(b.bodyEnds, uint32(len(b.bodies)))
}

type verdicts struct {
	codes         []byte
	replaceCounts []uint32
	entries       batch
}

func (v *verdicts) add(event *Event, verdict Verdict) {
	code := verdict.code
	switch {
	case code == codeReject:
		v.entries.add(entry{body: []byte(verdict.reason)})
	case len(event.emitted) > 0:
		passed := event.emitted
		if code == codeKeep {
			passed = slices.Insert(passed, 0, entry{event.Headers(), event.body})
		}
		for _, each := range passed {
			v.entries.add(each)
		}
		v.replaceCounts = append(v.replaceCounts, uint32(len(passed)))
		code = codeReplace
	case code == codeKeep && (event.newBody || event.headers != nil):
		code = codeEdit
		edit := entry{headers: event.headers}
		if event.newBody {
			code += withNewBody
			edit.body = event.body
		}
		if event.headers != nil {
			code += withAllHeaders
		}
		v.entries.add(edit)
	}
	v.codes = append(v.codes, code)
}

//go:wasmexport flumewasm:plugin/packed@0.1.0#intercept
func intercept(
	bodies, bodiesSize, bodyEnds, count,
	text, textSize, textEnds, textCount, headerEnds, headerEndCount uint32,
) uint32 {
	enter()
	defer leave()
	events := batch{
		bodies:     take[byte](list{bodies, bodiesSize}),
		bodyEnds:   take[uint32](list{bodyEnds, count}),
		headerText: take[byte](list{text, textSize}),
		textEnds:   take[uint32](list{textEnds, textCount}),
		headerEnds: take[uint32](list{headerEnds, headerEndCount}),
	}
	var reply verdicts
	var event Event
	for index := range events.bodyEnds {
		event = Event{events: &events, index: index, body: item(events.bodies, events.bodyEnds, index)}
		reply.add(&event, exported.Intercept(&event))
	}
	return lend([]list{
		lend(reply.codes),
		lend(reply.replaceCounts),
		lend(reply.entries.bodies),
		lend(reply.entries.bodyEnds),
		lend(reply.entries.headerText),
		lend(reply.entries.textEnds),
		lend(reply.entries.headerEnds),
	}).address
}
