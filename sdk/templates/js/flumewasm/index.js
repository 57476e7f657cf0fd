// Write a flumewasm interceptor as one function of an event.
//
// plugin.js exports `intercept(event)`, and may export:
// - `NAME` and `VERSION`, which the operator sees;
// - `SETTINGS`, each setting's name and one line of help;
// - `CAPABILITIES`, an array that may hold "stateless" and "headers-only";
// - `configure()`, which runs once `settings` is filled and may throw a `Refusal`.
//
// The engine is SpiderMonkey, not Node.js: an npm package works if it would in a browser's worker.

export { DROP, Event, KEEP, Verdict, reject } from "./event.js";
export { JsonPath } from "./json.js";
export * as host from "./host.js";

/**
 * The operator's settings. It is still empty while modules are being imported.
 * @type {Map<string, string>}
 */
export const settings = new Map();

/** Why `configure` cannot accept a setting: `new Refusal("port", "is too large")`. */
export class Refusal extends Error {
  /**
   * @param {string} setting
   * @param {string} problem
   */
  constructor(setting, problem) {
    super(`\`${setting}\` ${problem}`);
  }
}
