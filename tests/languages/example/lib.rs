use flumewasm_sdk::json::{Field, Selector};
use flumewasm_sdk::time::Zone;
use flumewasm_sdk::{Event, Interceptor, Refusal, Settings, Verdict, host};

const INSTANT: i64 = 1_700_000_000_000;

struct Example {
    tag: String,
    fields: Option<(Selector, [Field; 2])>,
}

#[inline(never)]
fn explode() {
    panic!("out of cheese");
}

fn offset_seconds(zone: &str) -> Option<i64> {
    let clocks = zone.parse::<Zone>().ok()?.civil(INSTANT)?;
    let as_utc = "UTC".parse::<Zone>().ok()?.instant(clocks)?;
    Some((as_utc - INSTANT) / 1000)
}

fn show_fields(mut event: Event, selector: &mut Selector, [id, asked]: [Field; 2]) -> Verdict {
    event.set_body("fields");
    let Ok(found) = selector.select(event.body()) else {
        return Verdict::reject("not JSON");
    };
    for (name, field) in [("id", id), ("text", asked)] {
        if let Some(text) = found.get(field).and_then(|value| value.text()) {
            event.set_header(name, &text);
        }
    }
    if let Some(value) = found.get(asked) {
        event.set_header("raw", value.raw());
    }
    Verdict::Keep
}

impl Interceptor for Example {
    const SETTINGS: &[(&str, &str)] = &[
        ("tag", "A value for the header `tag`."),
        ("path", "A field to show."),
    ];

    fn configure(settings: &Settings) -> Result<Self, Refusal> {
        let fields = settings.parse("path")?.map(|asked| {
            let mut selector = Selector::default();
            let fields = ["id".parse().unwrap(), asked].map(|path| selector.add(path));
            (selector, fields)
        });
        match settings.get("tag").unwrap_or("none") {
            "" => Err(Refusal::new("tag", "must not be empty")),
            tag => Ok(Self {
                tag: tag.into(),
                fields,
            }),
        }
    }

    fn intercept(&mut self, mut event: Event) -> Verdict {
        if let Some((selector, fields)) = &mut self.fields {
            return show_fields(event, selector, *fields);
        }
        let mut parts = event.body().splitn(2, |&byte| byte == b' ');
        let word = parts.next().unwrap_or_default();
        let rest = parts.next().unwrap_or_default();
        let text = String::from_utf8_lossy(rest);
        match word {
            b"tag" => event.set_header("tag", &self.tag),
            b"move" => {
                if let Some(from) = event.header("from") {
                    event.set_header("to", from);
                    event.remove_header("from");
                }
            }
            b"cut" => event.set_body(rest),
            b"split" => {
                for part in rest.split(|&byte| byte == b',') {
                    event.emit(event.headers(), part);
                }
                return Verdict::Drop;
            }
            b"copy" => {
                event.emit([], rest);
                event.set_header("copied", "yes");
            }
            b"drop" => {
                event.set_header("lost", "lost");
                event.set_body("lost");
                host::count("dropped", 2);
                return Verdict::Drop;
            }
            b"reject" => {
                event.emit([], "lost");
                host::warn(format_args!("rejecting {text}"));
                return Verdict::reject(format!("rejected {text}"));
            }
            b"zone" => match offset_seconds(&text) {
                Some(offset) => event.set_body(offset.to_string()),
                None => return Verdict::reject("unknown zone"),
            },
            b"host" => {
                let is_random = host::random::<16>() != host::random::<16>();
                if is_random && host::now() > INSTANT && !host::machine().address.is_empty() {
                    event.set_body("plausible");
                }
            }
            b"file" => match host::file(&text) {
                Ok(contents) => event.set_body(contents),
                Err(_) => return Verdict::reject("no such file"),
            },
            b"crash" => explode(),
            _ => {}
        }
        Verdict::Keep
    }
}

flumewasm_sdk::export!(Example);
