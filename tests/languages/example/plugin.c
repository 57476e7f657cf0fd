#include "flumewasm/flumewasm.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

static const int64_t instant = 1700000000000;
static fw_json_path id, asked;

static const char *configure(void) {
  if (fw_equals(fw_text(fw_setting("tag")), "")) {
    return "`tag` must not be empty";
  }
  const char *refusal = fw_add_json_path("id", &id);
  return refusal || !fw_setting("path") ? refusal : fw_add_json_path(fw_setting("path"), &asked);
}

static void explode(void) { assert(false && "out of cheese"); }

// Takes from `rest` what comes before `separator`, and says whether there was one.
static bool cut(fw_bytes *rest, char separator, fw_bytes *before) {
  const char *found = memchr(rest->data, separator, rest->size);
  *before = (fw_bytes){rest->data, found ? (size_t)(found - rest->data) : rest->size};
  size_t taken = before->size + (found != NULL);
  *rest = (fw_bytes){rest->data + taken, rest->size - taken};
  return found != NULL;
}

static fw_verdict split(fw_event *event, fw_bytes rest) {
  fw_pair headers[16];
  size_t count = fw_header_count(event);
  assert(count <= 16);
  for (size_t i = 0; i < count; i++) {
    headers[i] = fw_header_at(event, i);
  }
  for (bool more = true; more;) {
    fw_bytes part;
    more = cut(&rest, ',', &part);
    fw_emit(event, headers, count, part);
  }
  return FW_DROP;
}

static fw_verdict zone(fw_event *event, fw_bytes name) {
  char text[64];
  int32_t offset = 0;
  (void)snprintf(text, sizeof text, "%.*s", (int)name.size, name.data);
  if (!fw_zone_offset(text, instant, &offset)) {
    return fw_reject(event, "unknown zone");
  }
  (void)snprintf(text, sizeof text, "%d", offset);
  fw_set_body(event, fw_text(text));
  return FW_KEEP;
}

static fw_verdict file(fw_event *event, fw_bytes name) {
  char text[64];
  (void)snprintf(text, sizeof text, "%.*s", (int)name.size, name.data);
  FILE *stream = fopen(text, "rb");
  if (!stream) {
    return fw_reject(event, "no such file");
  }
  fw_set_body(event, (fw_bytes){text, fread(text, 1, sizeof text, stream)});
  (void)fclose(stream);
  return FW_KEEP;
}

static bool host_is_plausible(void) {
  char first[16], second[16];
  fw_random(first, sizeof first);
  fw_random(second, sizeof second);
  return memcmp(first, second, 16) != 0 && fw_now() > instant && fw_this_machine().address.size > 0;
}

static fw_verdict show_fields(fw_event *event) {
  fw_set_body(event, fw_text("fields"));
  if (!fw_is_json(event)) {
    return fw_reject(event, "not JSON");
  }
  const char *names[] = {"id", "text", "raw"};
  fw_bytes found[] = {fw_field(event, id), fw_field(event, asked), fw_raw_field(event, asked)};
  for (size_t i = 0; i < 3; i++) {
    if (found[i].data) {
      fw_set_header(event, names[i], found[i]);
    }
  }
  return FW_KEEP;
}

static fw_verdict intercept(fw_event *event) {
  if (fw_setting("path")) {
    return show_fields(event);
  }
  fw_bytes word, rest = fw_body(event);
  cut(&rest, ' ', &word);
  if (fw_equals(word, "tag")) {
    fw_set_header(event, "tag", fw_text(fw_setting("tag") ? fw_setting("tag") : "none"));
  } else if (fw_equals(word, "move") && fw_header(event, "from").data) {
    fw_set_header(event, "to", fw_header(event, "from"));
    fw_remove_header(event, "from");
  } else if (fw_equals(word, "cut")) {
    fw_set_body(event, rest);
  } else if (fw_equals(word, "split")) {
    return split(event, rest);
  } else if (fw_equals(word, "copy")) {
    fw_emit(event, NULL, 0, rest);
    fw_set_header(event, "copied", fw_text("yes"));
  } else if (fw_equals(word, "drop")) {
    fw_set_header(event, "lost", fw_text("lost"));
    fw_set_body(event, fw_text("lost"));
    fw_count("dropped", 2);
    return FW_DROP;
  } else if (fw_equals(word, "reject")) {
    fw_emit(event, NULL, 0, fw_text("lost"));
    fw_log(FW_WARN, "rejecting %.*s", (int)rest.size, rest.data);
    return fw_reject(event, "rejected %.*s", (int)rest.size, rest.data);
  } else if (fw_equals(word, "zone")) {
    return zone(event, rest);
  } else if (fw_equals(word, "host") && host_is_plausible()) {
    fw_set_body(event, fw_text("plausible"));
  } else if (fw_equals(word, "file")) {
    return file(event, rest);
  } else if (fw_equals(word, "crash")) {
    explode();
  }
  return FW_KEEP;
}

const fw_plugin plugin = {
    .settings = {{"tag", "A value for the header `tag`."}, {"path", "A field to show."}},
    .configure = configure,
    .intercept = intercept,
};
