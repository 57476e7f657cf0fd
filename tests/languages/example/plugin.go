package main

import (
	"bytes"
	"errors"
	"os"
	"strconv"

	"interceptor/flumewasm"
)

var id, asked = flumewasm.NewJSONPath("id"), flumewasm.JSONPath{}

func configure() error {
	if tag, ok := flumewasm.Settings["tag"]; ok && tag == "" {
		return errors.New("`tag` must not be empty")
	}
	if path, ok := flumewasm.Settings["path"]; ok {
		asked = flumewasm.NewJSONPath(path)
	}
	return nil
}

func explode() { panic("out of cheese") }

func showFields(event *flumewasm.Event) flumewasm.Verdict {
	clear(event.Body())
	event.SetBody([]byte("fields"))
	if !event.IsJSON() {
		return flumewasm.Reject("not JSON")
	}
	if text, ok := event.Field(id); ok {
		event.Headers()["id"] = text
	}
	if text, ok := event.Field(asked); ok {
		event.Headers()["text"] = text
	}
	if raw := event.RawField(asked); raw != nil {
		event.Headers()["raw"] = string(raw)
	}
	return flumewasm.Keep
}

func intercept(event *flumewasm.Event) flumewasm.Verdict {
	if _, ok := flumewasm.Settings["path"]; ok {
		return showFields(event)
	}
	word, rest, _ := bytes.Cut(event.Body(), []byte(" "))
	switch string(word) {
	case "tag":
		tag, ok := flumewasm.Settings["tag"]
		if !ok {
			tag = "none"
		}
		event.Headers()["tag"] = tag
	case "move":
		if from, ok := event.Headers()["from"]; ok {
			event.Headers()["to"] = from
			delete(event.Headers(), "from")
		}
	case "cut":
		event.SetBody(rest)
	case "split":
		for part := range bytes.SplitSeq(rest, []byte(",")) {
			event.Emit(event.Headers(), part)
		}
		return flumewasm.Drop
	case "copy":
		event.Emit(nil, rest)
		event.Headers()["copied"] = "yes"
	case "drop":
		event.Headers()["lost"] = "lost"
		event.SetBody([]byte("lost"))
		flumewasm.Count("dropped", 2)
		return flumewasm.Drop
	case "reject":
		event.Emit(nil, []byte("lost"))
		flumewasm.Warnf("rejecting %s", rest)
		return flumewasm.Reject("rejected " + string(rest))
	case "zone":
		offset, err := flumewasm.ZoneOffset(string(rest), 1_700_000_000_000)
		if err != nil {
			return flumewasm.Reject("unknown zone")
		}
		event.SetBody([]byte(strconv.Itoa(offset)))
	case "host":
		first, second := flumewasm.Random(16), flumewasm.Random(16)
		isNamed := flumewasm.ThisMachine().Address != ""
		if !bytes.Equal(first, second) && flumewasm.Now() > 1_700_000_000_000 && isNamed {
			event.SetBody([]byte("plausible"))
		}
	case "file":
		contents, err := os.ReadFile(string(rest))
		if err != nil {
			return flumewasm.Reject("no such file")
		}
		event.SetBody(contents)
	case "crash":
		explode()
	}
	return flumewasm.Keep
}

func init() {
	flumewasm.Export(flumewasm.Plugin{
		Settings:  map[string]string{"tag": "A value for the header `tag`.", "path": "A field to show."},
		Configure: configure,
		Intercept: intercept,
	})
}

func main() {}
