// Describing and configuring.

#include "abi.h"
#include "flumewasm.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  fw_bytes name;
  fw_bytes version;
  const fw_pair *settings;
  size_t setting_count;
  const fw_bytes *capabilities;
  size_t capability_count;
} description;

typedef struct {
  bool refused;
  fw_bytes reason;
} outcome;

// Names and values, each with a terminator.
static const fw_pair *settings;
static size_t setting_count;

__attribute__((export_name("cabi_realloc"))) void *fw_realloc(void *old, size_t old_size,
                                                              size_t align, size_t size) {
  (void)old_size;
  (void)align;
  // One more byte, so that nothing is empty and a string can be given a terminator.
  void *block = realloc(old, size + 1);
  if (!block) {
    abort();
  }
  return block;
}

fw_bytes fw_text(const char *text) { return (fw_bytes){text, text ? strlen(text) : 0}; }

bool fw_equals(fw_bytes bytes, const char *text) {
  return bytes.data && bytes.size == strlen(text) && memcmp(bytes.data, text, bytes.size) == 0;
}

FW_EXPORT("lifecycle", "describe") const description *fw_describe(void) {
  static fw_pair declared[FW_MAX_SETTINGS];
  static fw_bytes capabilities[2];
  static description about;
  about =
      (description){fw_text(plugin.name), fw_text(plugin.version), declared, 0, capabilities, 0};
  for (size_t i = 0; i < FW_MAX_SETTINGS && plugin.settings[i].name; i++) {
    declared[about.setting_count++] =
        (fw_pair){fw_text(plugin.settings[i].name), fw_text(plugin.settings[i].help)};
  }
  if (plugin.stateless) {
    capabilities[about.capability_count++] = fw_text("stateless");
  }
  if (plugin.headers_only) {
    capabilities[about.capability_count++] = fw_text("headers-only");
  }
  return &about;
}

FW_EXPORT("lifecycle", "configure") const outcome *fw_configure(fw_pair *pairs, size_t count) {
  static outcome result;
  for (size_t i = 0; i < count; i++) {
    ((char *)pairs[i].name.data)[pairs[i].name.size] = '\0';
    ((char *)pairs[i].value.data)[pairs[i].value.size] = '\0';
  }
  settings = pairs;
  setting_count = count;
  const char *refusal = plugin.configure ? plugin.configure() : NULL;
  result = (outcome){refusal != NULL, fw_text(refusal)};
  return &result;
}

const char *fw_setting(const char *name) {
  for (size_t i = 0; i < setting_count; i++) {
    if (fw_equals(settings[i].name, name)) {
      return settings[i].value.data;
    }
  }
  return NULL;
}

const char *fw_setting_name(size_t index) {
  return index < setting_count ? settings[index].name.data : NULL;
}
