// Runs a function of one event over the flat buffers of `packed-interceptor`.

import { CODES, Event, Verdict, decoder, encoder } from "./event.js";
import { fieldsOf } from "./json.js";

/**
 * @typedef {object} Batch
 * @property {Uint8Array} bodies
 * @property {Uint32Array} bodyEnds
 * @property {Uint8Array} headerText
 * @property {Uint32Array} textEnds
 * @property {Uint32Array} headerEnds
 *
 * @typedef {{ codes: Uint8Array, replaceCounts: Uint32Array, entries: Batch }} Verdicts
 */

const NO_BYTES = new Uint8Array();

/** @type {(intercept: (event: Event) => unknown, events: Batch) => Verdicts} */
export function run(intercept, events) {
  const { bodyEnds, headerText, textEnds, headerEnds } = events;
  // The bindings live in another realm, whose arrays are no instances of our Uint8Array.
  const bodies = new Uint8Array(events.bodies);
  // In ASCII, offsets in bytes are offsets in the text, so one decoding serves the batch.
  const text = decoder.decode(headerText);
  /** @type {(index: number) => string} */
  const item =
    text.length === headerText.length
      ? (index) => text.slice(start(textEnds, index), textEnds[index])
      : (index) => decoder.decode(headerText.subarray(start(textEnds, index), textEnds[index]));

  /** @type {(index: number) => Map<string, string>} */
  const headers = (index) => {
    const found = new Map();
    for (let header = start(headerEnds, index); header < headerEnds[index]; header++) {
      found.set(item(2 * header), item(2 * header + 1));
    }
    return found;
  };

  // Fields are read from the agent's own array, which the plugin cannot change in place.
  const batch = { headers, ...fieldsOf(events.bodies, bodyEnds) };
  const reply = new Reply();
  for (let index = 0; index < bodyEnds.length; index++) {
    const event = new Event(bodies.subarray(start(bodyEnds, index), bodyEnds[index]), index, batch);
    reply.add(event, intercept(event));
  }
  batch.end();
  return reply.finish();
}

/** @type {(ends: Uint32Array, index: number) => number} */
function start(ends, index) {
  return index === 0 ? 0 : ends[index - 1];
}

class Reply {
  /** @type {number[]} */ codes = [];
  /** @type {number[]} */ replaceCounts = [];
  /** @type {Uint8Array[]} */ bodies = [];
  /** @type {string[]} */ texts = [];
  /** @type {number[]} */ headerEnds = [];

  /** @type {(event: Event, verdict: unknown) => void} */
  add(event, verdict) {
    if (!(verdict instanceof Verdict)) {
      throw new TypeError(`intercept must return KEEP, DROP or reject(reason), not ${verdict}`);
    }
    const { headers, body, emitted } = event.touched;
    let code = verdict.code;
    if (code === CODES.reject) {
      this.addEntry([], encoder.encode(verdict.reason));
    } else if (emitted) {
      if (code === CODES.keep) emitted.unshift([event.headers, event.body]);
      emitted.forEach((entry) => this.addEntry(...entry));
      this.replaceCounts.push(emitted.length);
      code = CODES.replace;
    } else if (code === CODES.keep && (headers || body)) {
      this.addEntry(headers ?? [], body ?? NO_BYTES);
      code = CODES.edit + (body ? CODES.newBody : 0) + (headers ? CODES.allHeaders : 0);
    }
    this.codes.push(code);
  }

  /** @type {(headers: Iterable<[string, string]>, body: Uint8Array) => void} */
  addEntry(headers, body) {
    for (const [name, value] of headers) {
      if (typeof name !== "string" || typeof value !== "string") {
        throw new TypeError(`header ${name} must be a string, not ${typeof value}`);
      }
      this.texts.push(name, value);
    }
    this.headerEnds.push(this.texts.length / 2);
    // The plugin may write its next body into the same array.
    this.bodies.push(body.length === 0 ? body : body.slice());
  }

  /** @returns {Verdicts} */
  finish() {
    const text = this.texts.join("");
    const encoded = encoder.encode(text);
    const isAscii = encoded.length === text.length;
    const texts = isAscii ? undefined : this.texts.map((piece) => encoder.encode(piece));
    return {
      codes: new Uint8Array(this.codes),
      replaceCounts: new Uint32Array(this.replaceCounts),
      entries: {
        bodies: joined(this.bodies),
        bodyEnds: ends(this.bodies),
        headerText: texts ? joined(texts) : encoded,
        textEnds: ends(texts ?? this.texts),
        headerEnds: new Uint32Array(this.headerEnds),
      },
    };
  }
}

/** @type {(pieces: { length: number }[]) => Uint32Array} */
function ends(pieces) {
  let end = 0;
  return new Uint32Array(pieces.map((piece) => (end += piece.length)));
}

/** @type {(pieces: Uint8Array[]) => Uint8Array} */
function joined(pieces) {
  const whole = new Uint8Array(pieces.reduce((total, piece) => total + piece.length, 0));
  let end = 0;
  for (const piece of pieces) {
    whole.set(piece, end);
    end += piece.length;
  }
  return whole;
}
