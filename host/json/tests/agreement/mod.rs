//! Runs one plugin with the SDK's scanner and with the index. The fuzz target uses it too.

use std::convert::Infallible;
use std::fmt::Write;
use std::rc::Rc;

use flumewasm_json::index::{Bodies, Index, Paths};
use flumewasm_sdk::json::{self, Field, Selector};
use flumewasm_sdk::testing::{Harness, OwnedEvent, Packed};
use flumewasm_sdk::{Event, Interceptor, Refusal, Settings, Verdict};

/// Replaces each body with all that the SDK says about it.
struct Describe {
    selector: Selector,
    fields: Vec<Field>,
}

impl Interceptor for Describe {
    const SETTINGS: &[(&str, &str)] = &[("*", "Each name is a path.")];

    fn configure(settings: &Settings) -> Result<Self, Refusal> {
        let mut selector = Selector::default();
        let paths = settings.with_prefix("");
        let fields = Vec::from_iter(paths.map(|(_, path)| selector.add(path.parse().unwrap())));
        Ok(Self { selector, fields })
    }

    fn intercept(&mut self, mut event: Event) -> Verdict {
        let mut text = format!("{:?}", json::parse(event.body()));
        if let Ok(found) = self.selector.select(event.body()) {
            _ = write!(text, " {:?}", found.root());
            for &field in &self.fields {
                _ = write!(text, " {:?} {:?}", found.get(field), found.range(field));
            }
        }
        event.set_body(text + "\n");
        Verdict::Keep
    }
}

pub fn packed(bodies: &[impl AsRef<[u8]>]) -> Packed {
    let events = bodies.iter().map(|body| OwnedEvent::new(&[], body));
    Packed::new(&Vec::from_iter(events))
}

/// The paths must be well formed. Returns how many values they lead to.
pub fn assert_agreement(bodies: &[impl AsRef<[u8]>], paths: &[String]) -> usize {
    let names = Vec::from_iter((0..paths.len()).map(|place| format!("{place:03}")));
    let settings = Vec::from_iter(names.iter().zip(paths).map(|(n, p)| (&**n, &**p)));
    let mut plugin = Harness::<Describe>::new(&settings).unwrap();
    // The SDK scans the first event of a batch itself.
    let all = [&b""[..]]
        .into_iter()
        .chain(bodies.iter().map(AsRef::as_ref));
    let batch = Rc::new(packed(&Vec::from_iter(all)));
    let expected = String::from_utf8(plugin.run_packed(&batch).entries.bodies).unwrap();

    // The first pass lists no members, since `parse` asks first. The second lists them.
    let index = Rc::new(Index::default());
    for _ in 0..2 {
        index.clear();
        let (events, index) = (Rc::clone(&batch), Rc::clone(&index));
        let not_json = Vec::from_iter(expected.lines().map(|line| line.starts_with("Err")));
        let select = Box::new(move |paths: &[String]| {
            let (paths, (bytes, ends), first) = (Paths::new(paths)?, events.bodies(), 0);
            let go_on = || Ok::<(), Infallible>(());
            let Ok(answer) = index.select(Bodies { first, bytes, ends }, &paths, go_on);
            // The SDK scans what the index refuses, which would hide a wrong refusal.
            let rows = answer.chunks(paths.numbers_per_event());
            let refused = rows.map(|row| row.iter().all(|&number| number == 0));
            assert_eq!(Vec::from_iter(refused), not_json);
            Ok(answer)
        });
        #[expect(unsafe_code)]
        // SAFETY: the index answers for these very events.
        let verdicts = unsafe { plugin.run_packed_with(&batch, select) };
        let described = String::from_utf8(verdicts.entries.bodies).unwrap();
        for (described, expected) in described.lines().zip(expected.lines()) {
            assert_eq!(described, expected, "{paths:?}");
        }
    }
    expected.matches(" Some(Value").count()
}
