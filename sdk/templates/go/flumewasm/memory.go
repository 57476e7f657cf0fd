package flumewasm

// Memory that crosses the boundary, by the canonical ABI of wit/plugin.wit.

import (
	"strings"
	"unsafe"
)

// list is a list or a string as the agent sees it.
type list struct{ address, length uint32 }

var (
	// received holds, by address, what the agent has allocated and we have yet to take.
	received map[uint32][]uint64
	// lent keeps a reply alive until the next call.
	lent []unsafe.Pointer

	// The WASI adapter allocates its stack and state while Go's allocator is still starting.
	earlyMemory [(192 << 10) / 8]uint64
	earlyUsed   uint32
)

func init() { received = map[uint32][]uint64{} }

//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func pauseClock(paused bool)

//go:wasmexport cabi_realloc
func allocate(_, _, _, size uint32) uint32 {
	words := size/8 + 1
	if received == nil {
		earlyUsed += words
		return uint32(uintptr(unsafe.Pointer(&earlyMemory[earlyUsed-words : earlyUsed][0])))
	}
	// The collector reads the clock, and no call may leave the component at this point.
	pauseClock(true)
	block := make([]uint64, words)
	address := uint32(uintptr(unsafe.Pointer(&block[0])))
	received[address] = block
	pauseClock(false)
	return address
}

// take hands a list from the agent over to the collector.
func take[T any](from list) []T {
	block := received[from.address]
	delete(received, from.address)
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(block))), from.length)
}

func takeText(from list) string { return string(take[byte](from)) }

// lend lets the agent read items after the present call has returned.
func lend[T any](items []T) list {
	first := unsafe.Pointer(unsafe.SliceData(items))
	lent = append(lent, first)
	return list{uint32(uintptr(first)), uint32(len(items))}
}

func lendText(text string) list { return lend([]byte(validText(text))) }

// validText mends a string, since one that is not UTF-8 would trap.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
