// The canonical ABI of wit/plugin.wit. On wasm32 a string or list is a pointer and a length, as
// fw_bytes is, and what the agent passes in was allocated by cabi_realloc and is ours to free.

#ifndef FLUMEWASM_ABI_H
#define FLUMEWASM_ABI_H

#include "flumewasm.h"

#define FW_IMPORT(name)                                                                            \
  __attribute__((import_module("flumewasm:plugin/host@0.1.0"), import_name(name)))
#define FW_EXPORT(interface, name)                                                                 \
  __attribute__((export_name("flumewasm:plugin/" interface "@0.1.0#" name)))

// The agent cuts log lines and reasons at about this length.
enum { FW_LINE_BYTES = 2048 };

// How many batches have begun.
extern uint64_t fw_batches;
// An event's place in its batch.
size_t fw_index(const fw_event *event);

#endif
