// What the agent does for a plugin.

#include "abi.h"
#include "flumewasm.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  bool failed;
  union {
    struct {
      int32_t offset;
      int64_t start;
      int64_t end;
    } span;
    fw_bytes reason;
  };
} zone_answer;

FW_IMPORT("log") void agent_log(fw_level level, const char *message, size_t size);
FW_IMPORT("count") void agent_count(const char *name, size_t size, uint64_t amount);
FW_IMPORT("now") int64_t agent_now(void);
FW_IMPORT("random") void agent_random(size_t size, fw_bytes *answer);
FW_IMPORT("this-machine") void agent_this_machine(fw_machine *answer);
FW_IMPORT("zone-at")
void agent_zone_at(const char *zone, size_t size, int64_t instant, zone_answer *answer);

// The length of the UTF-8 character that `text` begins with, or 0 if it begins with none.
static size_t character_size(const unsigned char *text) {
  unsigned lead = text[0];
  if (lead < 0x80) {
    return 1;
  }
  size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  unsigned least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  bool valid = lead >= 0xC2 && lead <= 0xF4 && text[1] >= least && text[1] <= most;
  for (size_t i = 2; valid && i < size; i++) {
    valid = (text[i] & 0xC0) == 0x80;
  }
  return valid ? size : 0;
}

void fw_log(fw_level level, const char *format, ...) {
  char line[FW_LINE_BYTES] = "";
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  // A line may quote any bytes of a body, and one that is not UTF-8 would trap.
  size_t end = 0;
  while (line[end]) {
    size_t size = character_size((const unsigned char *)&line[end]);
    if (size == 0) {
      line[end] = '?';
    }
    end += size;
  }
  agent_log(level, line, end);
}

void fw_count(const char *name, uint64_t amount) { agent_count(name, strlen(name), amount); }

int64_t fw_now(void) { return agent_now(); }

void fw_random(void *out, size_t size) {
  fw_bytes answer;
  agent_random(size, &answer);
  memcpy(out, answer.data, answer.size);
  free((void *)answer.data);
}

fw_machine fw_this_machine(void) {
  static fw_machine machine;
  if (!machine.name.data) {
    agent_this_machine(&machine);
  }
  return machine;
}

bool fw_zone_offset(const char *zone, int64_t instant, int32_t *offset) {
  zone_answer answer;
  agent_zone_at(zone, strlen(zone), instant, &answer);
  if (answer.failed) {
    free((void *)answer.reason.data);
    return false;
  }
  *offset = answer.span.offset;
  return true;
}
