// What the component exports. ComponentizeJS starts here.

import * as exported from "../plugin.js";
import { Refusal, host, settings } from "./index.js";
import { checkPaths } from "./json.js";
import { run } from "./packed.js";
/** @import { Event } from "./index.js" */
/** @import { Batch, Verdicts } from "./packed.js" */

const INNERMOST_FRAMES = 12;
const LONGEST_MESSAGE = 500;

/**
 * @type {{
 *   intercept: (event: Event) => unknown,
 *   configure?: () => void,
 *   NAME?: string,
 *   VERSION?: string,
 *   SETTINGS?: Record<string, string>,
 *   CAPABILITIES?: string[],
 * }}
 */
const plugin = exported;

if (typeof plugin.intercept !== "function") {
  throw new TypeError("plugin.js must export intercept(event)");
}

export const lifecycle = {
  /** @returns {object} */
  describe: () => ({
    name: String(plugin.NAME ?? ""),
    version: String(plugin.VERSION ?? ""),
    settings: Object.entries(plugin.SETTINGS ?? {}).map(([name, help]) => ({ name, help })),
    capabilities: plugin.CAPABILITIES ?? [],
  }),

  /** @type {(pairs: [string, string][]) => void} */
  configure(pairs) {
    pairs.forEach(([name, value]) => settings.set(name, value));
    try {
      plugin.configure?.();
    } catch (error) {
      // The bindings return a thrown string as the function's error.
      if (error instanceof Refusal) throw error.message;
      fail(error);
    }
    const refusal = checkPaths();
    if (refusal) throw refusal;
  },
};

export const packed = {
  /** @type {(events: Batch) => Verdicts} */
  intercept(events) {
    try {
      return run(plugin.intercept, events);
    } catch (error) {
      return fail(error);
    }
  },
};

/**
 * Traps, so that the agent treats an exception as it does any other failure.
 * @type {(error: unknown) => never}
 */
function fail(error) {
  const frames = String(Object(error).stack ?? "")
    .split("\n")
    .filter((frame) => frame !== "" && !/@.*(flumewasm\/\w+|initializer)\.js/.test(frame))
    .slice(0, INNERMOST_FRAMES)
    .map((frame) => frame.replace(/^(.*?)@\/?(.*)/, "  at $1 ($2)"));
  host.error([String(error).slice(0, LONGEST_MESSAGE), ...frames].join("\n"));
  throw new Error("the plugin threw an exception");
}
