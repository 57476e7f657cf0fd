import { DROP, JsonPath, KEEP, Refusal, host, reject, settings } from "./flumewasm/index.js";
import { shout } from "shouting";

export const SETTINGS = { tag: "A value for the header `tag`.", path: "A field to show." };
const ID = new JsonPath("id");
let asked;

export function configure() {
  if (settings.get("tag") === "") throw new Refusal("tag", "must not be empty");
  if (settings.has("path")) asked = new JsonPath(settings.get("path"));
}

function explode() {
  throw new RangeError("out of cheese");
}

function showFields(event) {
  event.body.fill(0);
  event.text = "fields";
  if (!event.isJson) return reject("not JSON");
  const found = { id: event.field(ID), text: event.field(asked), raw: event.rawField(asked) };
  for (const [name, text] of Object.entries(found)) {
    if (text !== undefined) event.headers.set(name, text);
  }
  return KEEP;
}

export function intercept(event) {
  if (asked) return showFields(event);
  const word = event.text.split(" ", 1)[0];
  const rest = event.text.slice(word.length + 1);
  switch (word) {
    case "tag":
      event.headers.set("tag", settings.get("tag") ?? "none");
      break;
    case "move":
      if (event.headers.has("from")) event.headers.set("to", event.headers.get("from"));
      event.headers.delete("from");
      break;
    case "cut":
      event.body = event.body.subarray(word.length + 1);
      break;
    case "split":
      rest.split(",").forEach((part) => event.emit(event.headers, part));
      return DROP;
    case "copy":
      event.emit([], rest);
      event.headers.set("copied", "yes");
      break;
    case "drop":
      event.headers.set("lost", (event.text = "lost"));
      host.count("dropped", 2);
      return DROP;
    case "reject":
      event.emit([], "lost");
      host.warn(`rejecting ${rest}`);
      return reject(`rejected ${rest}`);
    case "zone":
      try {
        event.text = String(host.zoneOffset(rest, 1_700_000_000_000));
      } catch {
        return reject("unknown zone");
      }
      break;
    case "host": {
      const isRandom = String(host.random(16)) !== String(host.random(16));
      if (isRandom && host.now() > 1_700_000_000_000 && host.machine().address) {
        event.text = "plausible";
      }
      break;
    }
    case "file":
      try {
        event.body = host.file(rest);
      } catch {
        return reject("no such file");
      }
      break;
    case "import":
      event.text = shout(rest);
      break;
    case "crash":
      explode();
  }
  return KEEP;
}
