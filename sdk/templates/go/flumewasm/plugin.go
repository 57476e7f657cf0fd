// Package flumewasm lets an interceptor be written as one function of an event.
//
// A project calls [Export] from init. A panic makes its event a dead letter, with the stack.
// Goroutines run only while the agent is calling the plugin. For an editor or go vet, set
// GOOS=wasip1 and GOARCH=wasm.
package flumewasm

import (
	"maps"
	"slices"
)

// Plugin describes an interceptor.
type Plugin struct {
	Name    string
	Version string
	// Settings holds each setting's name and one line of help. A name that ends in * stands for
	// every name that begins that way.
	Settings map[string]string
	// Stateless promises that a verdict depends on no earlier event.
	Stateless bool
	// HeadersOnly promises that bodies are never read.
	HeadersOnly bool
	// Configure is optional, and runs once [Settings] is filled. Its error is a refusal, such as
	// "`port` is too large".
	Configure func() error
	Intercept func(*Event) Verdict
}

// Settings holds the operator's settings. It is still empty during init.
var Settings = map[string]string{}

var exported Plugin

// Export makes plugin the one that the agent runs.
func Export(plugin Plugin) { exported = plugin }

//go:wasmexport flumewasm:plugin/lifecycle@0.1.0#describe
func describe() uint32 {
	if exported.Intercept == nil {
		panic("call flumewasm.Export from init, with an Intercept function")
	}
	enter()
	defer leave()
	var settings, capabilities []list
	for _, name := range slices.Sorted(maps.Keys(exported.Settings)) {
		settings = append(settings, lendText(name), lendText(exported.Settings[name]))
	}
	if exported.Stateless {
		capabilities = append(capabilities, lendText("stateless"))
	}
	if exported.HeadersOnly {
		capabilities = append(capabilities, lendText("headers-only"))
	}
	pairs := list{lend(settings).address, uint32(len(exported.Settings))}
	about := []list{lendText(exported.Name), lendText(exported.Version), pairs, lend(capabilities)}
	return lend(about).address
}

//go:wasmexport flumewasm:plugin/lifecycle@0.1.0#configure
func configure(address, count uint32) uint32 {
	enter()
	defer leave()
	for pair := range slices.Chunk(take[list](list{address, 2 * count}), 2) {
		Settings[takeText(pair[0])] = takeText(pair[1])
	}
	var err error
	if exported.Configure != nil {
		err = exported.Configure()
	}
	if err == nil {
		err = checkPaths()
	}
	if err != nil {
		reason := lendText(err.Error())
		return lend([]uint32{1, reason.address, reason.length}).address
	}
	return lend([]uint32{0, 0, 0}).address
}
