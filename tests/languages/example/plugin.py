from flumewasm import DROP, KEEP, Event, JsonPath, Refusal, Verdict, host, reject, settings

SETTINGS = {"tag": "A value for the header `tag`.", "path": "A field to show."}
ID = JsonPath("id")
asked: list[JsonPath] = []


def configure() -> None:
    if settings.get("tag") == "":
        raise Refusal("tag", "must not be empty")
    if "path" in settings:
        asked.append(JsonPath(settings["path"]))


def explode() -> None:
    raise ValueError("out of cheese")


def show_fields(event: Event, path: JsonPath) -> Verdict:
    event.text = "fields"
    if not event.is_json:
        return reject("not JSON")
    found = {"id": event.field(ID), "text": event.field(path), "raw": event.raw_field(path)}
    event.headers.update({name: text for name, text in found.items() if text is not None})
    return KEEP


def intercept(event: Event) -> Verdict:
    if asked:
        return show_fields(event, asked[0])
    word, _, rest = event.body.partition(b" ")
    match word:
        case b"tag":
            event.headers["tag"] = settings.get("tag", "none")
        case b"move" if "from" in event.headers:
            event.headers["to"] = event.headers.pop("from")
        case b"cut":
            event.body = rest
        case b"split":
            for part in rest.split(b","):
                event.emit(event.headers, part)
            return DROP
        case b"copy":
            event.emit({}, rest)
            event.headers["copied"] = "yes"
        case b"drop":
            event.headers["lost"] = event.text = "lost"
            host.count("dropped", 2)
            return DROP
        case b"reject":
            event.emit({}, "lost")
            host.warn(f"rejecting {rest.decode()}")
            return reject(f"rejected {rest.decode()}")
        case b"zone":
            try:
                event.text = str(host.zone_offset(rest.decode(), 1_700_000_000_000))
            except ValueError:
                return reject("unknown zone")
        case b"host":
            is_random = host.random(16) != host.random(16)
            if is_random and host.now() > 1_700_000_000_000 and host.machine().address:
                event.text = "plausible"
        case b"file":
            try:
                with open(rest.decode(), "rb") as file:
                    event.body = file.read()
            except OSError:
                return reject("no such file")
        case b"import":
            from shouting.loud import shout

            event.text = shout(rest.decode())
        case b"crash":
            explode()
    return KEEP
