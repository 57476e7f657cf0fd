// Fields of JSON bodies, which the agent finds for a whole batch at once.

#include "abi.h"
#include "flumewasm.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

// Is added to the end of a string that has escapes, and of a container that has blanks.
static const uint32_t escaped = UINT32_C(1) << 31;

typedef struct {
  uint32_t start;
  uint32_t end;
} span;

// The list holds the numbers of the spans, or else the reason.
typedef struct {
  bool failed;
  void *list;
  size_t size;
} select_answer;

__attribute__((import_module("flumewasm:runtime/json@0.1.0"), import_name("select"))) void
agent_select(const fw_bytes *paths, size_t count, select_answer *answer);

// There is room for one too many, which the agent refuses with its own words.
static fw_bytes paths[FW_MAX_JSON_PATHS + 1];
static size_t path_count;

const char *fw_add_json_path(const char *text, fw_json_path *path) {
  assert(fw_batches == 0 && "add a JSON path in configure");
  for (size_t i = 0; i < path_count; i++) {
    if (fw_equals(paths[i], text)) {
      *path = (fw_json_path){1 + i};
      return NULL;
    }
  }
  assert(path_count <= FW_MAX_JSON_PATHS);
  paths[path_count] = (fw_bytes){strdup(text), strlen(text)};
  select_answer answer;
  agent_select(paths, path_count + 1, &answer);
  if (answer.failed) {
    ((char *)answer.list)[answer.size] = '\0';
    return answer.list;
  }
  free(answer.list);
  *path = (fw_json_path){++path_count};
  return NULL;
}

// Place 0 is the whole document.
static span span_at(const fw_event *event, size_t place) {
  static select_answer answer;
  static uint64_t batch;
  if (batch != fw_batches) {
    batch = fw_batches;
    free(answer.list);
    agent_select(paths, path_count, &answer);
  }
  assert(answer.list);
  return ((const span *)answer.list)[fw_index(event) * (1 + path_count) + place];
}

bool fw_is_json(const fw_event *event) { return span_at(event, 0).end != 0; }

fw_bytes fw_raw_field(const fw_event *event, fw_json_path path) {
  span found = span_at(event, path.place);
  if (found.end == 0) {
    return (fw_bytes){NULL, 0};
  }
  return (fw_bytes){fw_body(event).data + found.start, (found.end & ~escaped) - found.start};
}

// The code unit of the \u escape at `text`.
static uint32_t code_unit(const char *text) {
  char digits[5] = "";
  memcpy(digits, text + 2, 4);
  return (uint32_t)strtoul(digits, NULL, 16);
}

// Returns the end of what it writes.
static char *put_utf8(char *out, uint32_t character) {
  static const uint32_t leads[] = {0x00, 0xC0, 0xE0, 0xF0};
  int further = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
  *out++ = (char)(leads[further] | character >> 6 * further);
  while (further-- > 0) {
    *out++ = (char)(0x80 | (character >> 6 * further & 0x3F));
  }
  return out;
}

// Decodes up to the closing quote, and returns the end of what it writes. Half a surrogate pair
// becomes U+FFFD.
static char *unescape(const char *from, char *out) {
  static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  while (*from != '"') {
    if (*from != '\\') {
      *out++ = *from++;
    } else if (from[1] != 'u') {
      *out++ = meanings[strchr(letters, from[1]) - letters];
      from += 2;
    } else {
      uint32_t character = code_unit(from);
      from += 6;
      uint32_t next = from[0] == '\\' && from[1] == 'u' ? code_unit(from) : 0;
      if ((character & 0xFC00) == 0xD800 && (next & 0xFC00) == 0xDC00) {
        character = 0x10000 + ((character & 0x3FF) << 10) + (next & 0x3FF);
        from += 6;
      }
      out = put_utf8(out, (character & ~0x7FFU) == 0xD800 ? 0xFFFD : character);
    }
  }
  return out;
}

fw_bytes fw_field(const fw_event *event, fw_json_path path) {
  fw_bytes raw = fw_raw_field(event, path);
  if (!raw.data || strchr("n{[", raw.data[0])) {
    return (fw_bytes){NULL, 0};
  }
  if (raw.data[0] != '"') {
    return raw;
  }
  span found = span_at(event, path.place);
  if (found.end < escaped) {
    return (fw_bytes){raw.data + 1, raw.size - 2};
  }
  // A string only shrinks, so each has room at its own offset in a buffer as large as the body.
  static char *decoded;
  static size_t room;
  if (!decoded || room < fw_body(event).size) {
    free(decoded);
    room = fw_body(event).size;
    decoded = malloc(room);
    if (!decoded) {
      abort();
    }
  }
  char *text = decoded + found.start;
  return (fw_bytes){text, (size_t)(unescape(raw.data + 1, text) - text)};
}
