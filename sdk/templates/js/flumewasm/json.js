// Fields of JSON bodies, which the agent finds for a whole batch at once.

import { select } from "flumewasm:runtime/json@0.1.0";
import { decoder, encoder } from "./event.js";

/** Is added to the end of a string that has escapes, and of a container that has blanks. */
const ESCAPED = 2 ** 31;

const QUOTE = '"'.charCodeAt(0);
/** How null, an object and an array begin. */
const NO_TEXT = [...encoder.encode("n{[")];

/** @type {string[]} */
const paths = [];
let isConfigured = false;

/**
 * Dotted names and indexes, for `Event.field`: `user.id`, `items[0].sku`, `["a.b"]`.
 * Make at most 64, at the top of a module or in `configure`. A bad one stops the start.
 */
export class JsonPath {
  /** @param {string} path */
  constructor(path) {
    if (isConfigured) throw new Error("make a JsonPath at the top of a module or in configure");
    if (typeof path !== "string") {
      throw new TypeError(`a JSON path must be a string, not ${typeof path}`);
    }
    if (!paths.includes(path)) paths.push(path);
    /** For the SDK: where its span is among the numbers of an event. */
    this.place = 2 * (1 + paths.indexOf(path));
  }
}

/**
 * Ends the making of paths, and returns the reason if the agent refuses one.
 * @type {() => string | undefined}
 */
export function checkPaths() {
  isConfigured = true;
  try {
    select(paths);
  } catch (error) {
    return Object(error).payload;
  }
}

/** @type {(place: number | undefined) => undefined} */
function missing(place) {
  if (place === undefined) throw new TypeError("name a field with a JsonPath, not with a string");
}

/**
 * Reads the fields of one batch, by an event's index and a path's place.
 * @typedef {object} Fields
 * @property {(index: number) => boolean} isJson
 * @property {(index: number, place: number) => string | undefined} text
 * @property {(index: number, place: number) => string | undefined} raw
 * @property {() => void} end
 */

/**
 * The agent is asked on first use. The engine only interprets, and a property or a call costs it far
 * more than a variable, so this has few of either.
 * @type {(bodies: Uint8Array, bodyEnds: Uint32Array) => Fields}
 */
export function fieldsOf(bodies, bodyEnds) {
  const { buffer, byteOffset } = bodies;
  const perEvent = 2 * (1 + paths.length);
  let isRunning = true;
  /** @type {Uint32Array | undefined} The answer of `select` in wit/plugin.wit. */
  let numbers;

  /** @type {() => Uint32Array} */
  const ask = () => {
    if (!isRunning) throw new Error("read an event's fields before intercept returns");
    return select(paths);
  };

  /** @type {Fields["raw"]} */
  const raw = (index, place) => {
    numbers ??= ask();
    const at = index * perEvent + place;
    const start = numbers[at];
    const end = numbers[at + 1] % ESCAPED;
    if (!end) return missing(place);
    const offset = (index === 0 ? 0 : bodyEnds[index - 1]) + start;
    return decoder.decode(new Uint8Array(buffer, byteOffset + offset, end - start));
  };

  /** @type {Fields["text"]} */
  const text = (index, place) => {
    numbers ??= ask();
    const at = index * perEvent + place;
    const start = numbers[at];
    const end = numbers[at + 1];
    if (!end) return missing(place);
    const offset = (index === 0 ? 0 : bodyEnds[index - 1]) + start;
    const first = bodies[offset];
    if (first !== QUOTE) return NO_TEXT.includes(first) ? undefined : raw(index, place);
    if (end < ESCAPED) {
      return decoder.decode(new Uint8Array(buffer, byteOffset + offset + 1, end - start - 2));
    }
    // By way of UTF-8, half a surrogate pair becomes U+FFFD.
    return decoder.decode(encoder.encode(JSON.parse(String(raw(index, place)))));
  };

  return {
    isJson: (index) => (numbers ??= ask())[index * perEvent + 1] !== 0,
    text,
    raw,
    end: () => void (isRunning = false),
  };
}
