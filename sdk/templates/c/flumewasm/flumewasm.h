// Write a flumewasm interceptor as one function of an event.
//
// A project defines `plugin`. Every .c file in its folder and in src/ is compiled, with the C
// library. A failed assert() or an abort() makes the event a dead letter, with a backtrace.

#ifndef FLUMEWASM_H
#define FLUMEWASM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FW_PRINTF(text, first) __attribute__((format(printf, text, first)))

// Borrowed bytes, with no terminator. `data` is NULL for something that is absent.
typedef struct {
  const char *data;
  size_t size;
} fw_bytes;

// A C string as bytes.
fw_bytes fw_text(const char *text);
// Whether `bytes` is present and the same as `text`.
bool fw_equals(fw_bytes bytes, const char *text);

// Events

// Reading gives the event as it arrived, and is valid until `intercept` returns. Edits are copied,
// and count if the verdict is FW_KEEP. Header names and values must be UTF-8.
typedef struct fw_event fw_event;

typedef struct {
  fw_bytes name;
  fw_bytes value;
} fw_pair;

typedef enum {
  FW_KEEP,     // Passes the event on, with any edits.
  FW_DROP,     // Discards it on purpose. It is counted and gone.
  FW_REJECTED, // What fw_reject returns.
} fw_verdict;

fw_bytes fw_body(const fw_event *event);
fw_bytes fw_header(const fw_event *event, const char *name);
size_t fw_header_count(const fw_event *event);
fw_pair fw_header_at(const fw_event *event, size_t index);

void fw_set_body(fw_event *event, fw_bytes body);
void fw_set_header(fw_event *event, const char *name, fw_bytes value);
void fw_remove_header(fw_event *event, const char *name);

// Passes on a further event after this one, or with FW_DROP in its place.
void fw_emit(fw_event *event, const fw_pair *headers, size_t header_count, fw_bytes body);

// Return this to make the event, as the source read it, a dead letter with this reason.
fw_verdict fw_reject(fw_event *event, const char *format, ...) FW_PRINTF(2, 3);

// Fields of JSON bodies

enum { FW_MAX_JSON_PATHS = 64 };

typedef struct {
  size_t place;
} fw_json_path;

// Makes `path` of dotted names and indexes: user.id, items[0].sku, ["a.b"]. Call it in `configure`.
// Returns NULL, or a refusal.
const char *fw_add_json_path(const char *text, fw_json_path *path);
// Whether the body is a JSON object or array.
bool fw_is_json(const fw_event *event);
// A string's content, or a number or boolean as it is written. For null, an object, an array or no
// value, it is absent.
fw_bytes fw_field(const fw_event *event, fw_json_path path);
// Any value as it is written, which is JSON. It is absent if there is none.
fw_bytes fw_raw_field(const fw_event *event, fw_json_path path);

// The agent

typedef enum { FW_DEBUG, FW_INFO, FW_WARN, FW_ERROR } fw_level;

typedef struct {
  fw_bytes name;
  fw_bytes canonical_name;
  fw_bytes address;
} fw_machine;

// One of the operator's settings, or NULL. It stays valid.
const char *fw_setting(const char *name);
// The name of each setting in turn, then NULL.
const char *fw_setting_name(size_t index);
// Writes a line to the agent's log, which limits the rate of all levels.
void fw_log(fw_level level, const char *format, ...) FW_PRINTF(2, 3);
// Adds to a counter that `plugin list` and the metrics show.
void fw_count(const char *name, uint64_t amount);
// Milliseconds since the Unix epoch.
int64_t fw_now(void);
// Fills `out` with cryptographically secure bytes, at most 1 MiB.
void fw_random(void *out, size_t size);
// The machine that the agent runs on. It stays valid.
fw_machine fw_this_machine(void);
// Seconds east of UTC in `zone` at `instant`, in milliseconds since the epoch. A zone is an IANA
// name, an offset such as "GMT+8", or "" for the agent's own. False if it is unknown.
bool fw_zone_offset(const char *zone, int64_t instant, int32_t *offset);

// The plugin

enum { FW_MAX_SETTINGS = 64 };

typedef struct {
  const char *name;
  const char *version;
  // Each setting's name, and one line of help. A name that ends in `*` stands for every name that
  // begins that way.
  struct {
    const char *name;
    const char *help;
  } settings[FW_MAX_SETTINGS];
  // A promise that a verdict depends on no earlier event.
  bool stateless;
  // A promise that bodies are never read.
  bool headers_only;
  // Optional, and runs once. Returns NULL, or a refusal such as "`port` is too large".
  const char *(*configure)(void);
  fw_verdict (*intercept)(fw_event *event);
} fw_plugin;

extern const fw_plugin plugin;

#endif
