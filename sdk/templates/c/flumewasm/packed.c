// Runs a function of one event over the flat buffers of `packed-interceptor`.

#include "abi.h"
#include "flumewasm.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The codes of `verdicts` that fw_verdict lacks. The last two are added to EDIT.
enum { REPLACE = 3, EDIT = 4, NEW_BODY = 1, ALL_HEADERS = 2 };

typedef struct {
  char *data;
  size_t size;
  size_t room;
} buffer;

// The WIT's `batch`. The three lists of ends hold uint32_t.
typedef struct {
  buffer bodies;
  buffer body_ends;
  buffer header_text;
  buffer text_ends;
  buffer header_ends;
} batch;

// The WIT's `verdicts`. Each size counts items.
typedef struct {
  fw_bytes codes, replace_counts, bodies, body_ends, header_text, text_ends, header_ends;
} verdicts;

struct fw_event {
  const batch *events;
  size_t index;
  // EDIT and what is added to it, or 0.
  int edit;
  // The headers that were set, or with ALL_HEADERS all of them, and the new body or the reason.
  batch draft;
  batch emitted;
};

uint64_t fw_batches;

static void append(buffer *to, const void *data, size_t size) {
  if (size == 0) {
    return;
  }
  if (size > to->room - to->size) {
    assert(size < SIZE_MAX / 2 - to->size);
    to->room = 2 * (to->size + size);
    char *grown = realloc(to->data, to->room);
    if (!grown) {
      abort();
    }
    to->data = grown;
  }
  memcpy(to->data + to->size, data, size);
  to->size += size;
}

static void append_number(buffer *to, uint32_t number) { append(to, &number, sizeof number); }

static size_t numbers_in(const buffer *list) { return list->size / sizeof(uint32_t); }

// Where item `index` starts, which is where the one before it ends.
static size_t start_of(const buffer *ends, size_t index) {
  return index == 0 ? 0 : ((const uint32_t *)ends->data)[index - 1];
}

static fw_bytes item(const buffer *items, const buffer *ends, size_t index) {
  size_t start = start_of(ends, index);
  return (fw_bytes){items->data + start, start_of(ends, index + 1) - start};
}

static fw_pair header_of(const batch *from, size_t header) {
  return (fw_pair){item(&from->header_text, &from->text_ends, 2 * header),
                   item(&from->header_text, &from->text_ends, 2 * header + 1)};
}

static size_t headers_in(const batch *from) { return numbers_in(&from->text_ends) / 2; }

static void add_header(batch *to, fw_pair header) {
  append(&to->header_text, header.name.data, header.name.size);
  append_number(&to->text_ends, to->header_text.size);
  append(&to->header_text, header.value.data, header.value.size);
  append_number(&to->text_ends, to->header_text.size);
}

static void add_headers(batch *to, const batch *from, size_t first, size_t end) {
  for (size_t header = first; header < end; header++) {
    add_header(to, header_of(from, header));
  }
}

// Ends an entry, which takes the headers added since the last one.
static void add_entry(batch *to, fw_bytes body) {
  append(&to->bodies, body.data, body.size);
  append_number(&to->body_ends, to->bodies.size);
  append_number(&to->header_ends, headers_in(to));
}

static void clear(batch *all) {
  all->bodies.size = all->body_ends.size = 0;
  all->header_text.size = all->text_ends.size = all->header_ends.size = 0;
}

static size_t first_header(const fw_event *event) {
  return start_of(&event->events->header_ends, event->index);
}

size_t fw_index(const fw_event *event) { return event->index; }

fw_bytes fw_body(const fw_event *event) {
  return item(&event->events->bodies, &event->events->body_ends, event->index);
}

size_t fw_header_count(const fw_event *event) {
  return start_of(&event->events->header_ends, event->index + 1) - first_header(event);
}

fw_pair fw_header_at(const fw_event *event, size_t index) {
  assert(index < fw_header_count(event));
  return header_of(event->events, first_header(event) + index);
}

fw_bytes fw_header(const fw_event *event, const char *name) {
  for (size_t i = 0; i < fw_header_count(event); i++) {
    fw_pair header = fw_header_at(event, i);
    if (fw_equals(header.name, name)) {
      return header.value;
    }
  }
  return (fw_bytes){NULL, 0};
}

void fw_set_body(fw_event *event, fw_bytes body) {
  event->edit |= EDIT | NEW_BODY;
  event->draft.bodies.size = 0;
  append(&event->draft.bodies, body.data, body.size);
}

// A name may be added twice, since the agent takes the last value.
void fw_set_header(fw_event *event, const char *name, fw_bytes value) {
  event->edit |= EDIT;
  add_header(&event->draft, (fw_pair){fw_text(name), value});
}

// Adds every header that the event now has.
static void add_current_headers(batch *to, const fw_event *event) {
  if (!(event->edit & ALL_HEADERS)) {
    size_t first = first_header(event);
    add_headers(to, event->events, first, first + fw_header_count(event));
  }
  add_headers(to, &event->draft, 0, headers_in(&event->draft));
}

void fw_remove_header(fw_event *event, const char *name) {
  static batch current;
  clear(&current);
  add_current_headers(&current, event);
  event->edit |= EDIT | ALL_HEADERS;
  event->draft.header_text.size = event->draft.text_ends.size = 0;
  for (size_t i = 0; i < headers_in(&current); i++) {
    fw_pair header = header_of(&current, i);
    if (!fw_equals(header.name, name)) {
      add_header(&event->draft, header);
    }
  }
}

void fw_emit(fw_event *event, const fw_pair *headers, size_t header_count, fw_bytes body) {
  for (size_t i = 0; i < header_count; i++) {
    add_header(&event->emitted, headers[i]);
  }
  add_entry(&event->emitted, body);
}

fw_verdict fw_reject(fw_event *event, const char *format, ...) {
  char reason[FW_LINE_BYTES] = "";
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(reason, sizeof reason, format, arguments);
  va_end(arguments);
  fw_set_body(event, fw_text(reason));
  return FW_REJECTED;
}

// Writes out the entries of one verdict, and returns its code.
static uint8_t settle(const fw_event *event, fw_verdict verdict, batch *entries, buffer *counts) {
  assert(verdict == FW_KEEP || verdict == FW_DROP || verdict == FW_REJECTED);
  const batch *emitted = &event->emitted;
  size_t emitted_count = numbers_in(&emitted->body_ends);
  fw_bytes drafted = {event->draft.bodies.data, event->draft.bodies.size};
  if (verdict == FW_REJECTED) {
    add_entry(entries, drafted);
  } else if (emitted_count > 0) {
    if (verdict == FW_KEEP) {
      add_current_headers(entries, event);
      add_entry(entries, event->edit & NEW_BODY ? drafted : fw_body(event));
    }
    for (size_t i = 0; i < emitted_count; i++) {
      const buffer *ends = &emitted->header_ends;
      add_headers(entries, emitted, start_of(ends, i), start_of(ends, i + 1));
      add_entry(entries, item(&emitted->bodies, &emitted->body_ends, i));
    }
    append_number(counts, emitted_count + (verdict == FW_KEEP));
    return REPLACE;
  } else if (verdict == FW_KEEP && event->edit) {
    add_headers(entries, &event->draft, 0, headers_in(&event->draft));
    add_entry(entries, drafted);
    return (uint8_t)event->edit;
  }
  return (uint8_t)verdict;
}

static buffer received(void *data, size_t size) { return (buffer){data, size, size}; }

static fw_bytes byte_list(const buffer *list) { return (fw_bytes){list->data, list->size}; }

static fw_bytes number_list(const buffer *list) { return (fw_bytes){list->data, numbers_in(list)}; }

// The reply lives in buffers that the next call uses again.
FW_EXPORT("packed", "intercept")
const verdicts *fw_intercept(char *bodies, size_t bodies_size, uint32_t *body_ends, size_t count,
                             char *text, size_t text_size, uint32_t *text_ends, size_t text_count,
                             uint32_t *header_ends, size_t header_end_count) {
  static fw_event event;
  static buffer codes, replace_counts;
  static batch entries;
  static verdicts reply;

  const batch events = {
      received(bodies, bodies_size),
      received(body_ends, count * sizeof *body_ends),
      received(text, text_size),
      received(text_ends, text_count * sizeof *text_ends),
      received(header_ends, header_end_count * sizeof *header_ends),
  };
  fw_batches++;
  codes.size = replace_counts.size = 0;
  clear(&entries);
  event.events = &events;
  for (event.index = 0; event.index < count; event.index++) {
    event.edit = 0;
    clear(&event.draft);
    clear(&event.emitted);
    uint8_t code = settle(&event, plugin.intercept(&event), &entries, &replace_counts);
    append(&codes, &code, 1);
  }
  event.events = NULL;
  (void)fflush(stdout);
  free(bodies);
  free(body_ends);
  free(text);
  free(text_ends);
  free(header_ends);

  reply = (verdicts){
      byte_list(&codes),
      number_list(&replace_counts),
      byte_list(&entries.bodies),
      number_list(&entries.body_ends),
      byte_list(&entries.header_text),
      number_list(&entries.text_ends),
      number_list(&entries.header_ends),
  };
  return &reply;
}
