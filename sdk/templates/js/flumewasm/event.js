// One event, and what a plugin may do with it.

/** @import { Fields, JsonPath } from "./json.js" */

/** The codes of `verdicts` in wit/plugin.wit. The last two are added to `edit`. */
export const CODES = { keep: 0, drop: 1, reject: 2, replace: 3, edit: 4, newBody: 1, allHeaders: 2 };

export const encoder = new TextEncoder();
export const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** What becomes of an event: `KEEP`, `DROP` or `reject(reason)`. */
export class Verdict {
  /**
   * @param {number} code
   * @param {string} reason
   */
  constructor(code, reason = "") {
    this.code = code;
    this.reason = reason;
  }
}

/** Passes the event on, with any edits. */
export const KEEP = new Verdict(CODES.keep);

/** Discards the event on purpose. It is counted and gone. */
export const DROP = new Verdict(CODES.drop);

/**
 * Makes the event, as the source read it, a dead letter with this reason.
 * @param {unknown} reason
 * @returns {Verdict}
 */
export function reject(reason) {
  return new Verdict(CODES.reject, String(reason));
}

/** Change `headers`, `body` or `text`; the edits count if the verdict is `KEEP`. */
export class Event {
  #body;
  #index;
  #batch;
  /**
   * For the SDK: what the plugin may have changed. Bytes can be changed in place, so a body that
   * was handed out is among it.
   * @type {{
   *   headers?: Map<string, string>,
   *   body?: Uint8Array,
   *   emitted?: [Map<string, string>, Uint8Array][],
   * }}
   */
  touched = {};

  /**
   * @param {Uint8Array} body
   * @param {number} index
   * @param {Fields & { headers: (index: number) => Map<string, string> }} batch
   */
  constructor(body, index, batch) {
    this.#body = body;
    this.#index = index;
    this.#batch = batch;
  }

  /** @returns {Map<string, string>} Values by name. They are decoded on first use. */
  get headers() {
    return (this.touched.headers ??= this.#batch.headers(this.#index));
  }

  set headers(headers) {
    this.touched.headers = new Map(headers);
  }

  /** @returns {Uint8Array} The body, which may be any bytes. */
  get body() {
    return (this.touched.body = this.#body);
  }

  set body(body) {
    this.touched.body = this.#body = bytes(body);
  }

  /** @returns {string} The body as text, with U+FFFD for whatever is not UTF-8. */
  get text() {
    return decoder.decode(this.#body);
  }

  set text(text) {
    this.body = bytes(text);
  }

  /** @returns {boolean} Whether the body, as it arrived, is a JSON object or array. */
  get isJson() {
    return this.#batch.isJson(this.#index);
  }

  /**
   * A string's content, or a number or boolean as written, in the body as it arrived.
   * @param {JsonPath} path
   * @returns {string | undefined} Nothing for null, an object, an array or no value.
   */
  field(path) {
    return this.#batch.text(this.#index, path.place);
  }

  /**
   * Any value as it is written, for `JSON.parse`.
   * @param {JsonPath} path
   * @returns {string | undefined} Nothing if there is no value.
   */
  rawField(path) {
    return this.#batch.raw(this.#index, path.place);
  }

  /**
   * Passes on a further event after this one, or with `DROP` in its place.
   * @param {Iterable<[string, string]>} headers
   * @param {Uint8Array | string} body
   * @returns {void}
   */
  emit(headers, body) {
    (this.touched.emitted ??= []).push([new Map(headers), bytes(body).slice()]);
  }
}

/**
 * @param {unknown} body
 * @returns {Uint8Array}
 */
function bytes(body) {
  if (typeof body === "string") return encoder.encode(body);
  if (body instanceof Uint8Array) return body;
  throw new TypeError(`a body must be a string or a Uint8Array, not ${typeof body}`);
}
