use flumewasm_sdk::testing::Harness;
use flumewasm_sdk::{Event, Interceptor, Refusal, Settings, Verdict};

struct Fussy;

impl Interceptor for Fussy {
    const SETTINGS: &[(&str, &str)] = &[("name", ""), ("port", ""), ("on", ""), ("map.*", "")];

    fn configure(settings: &Settings) -> Result<Self, Refusal> {
        assert_eq!(settings.parse::<u16>("port")?.unwrap_or(80), 80);
        assert!(settings.flag("on")?.unwrap_or(true));
        settings.require("name")?;
        assert_eq!(
            Vec::from_iter(settings.with_prefix("map.")),
            [("a", "1"), ("b", "2")]
        );
        Ok(Self)
    }

    fn intercept(&mut self, _: Event) -> Verdict {
        Verdict::Keep
    }
}

#[test]
fn blanks_and_letter_case_do_not_matter() {
    let settings = [
        ("map.b", "2"),
        ("map.a", "1"),
        ("name", "n"),
        ("port", " 80 "),
        ("on", "TRUE "),
    ];
    assert!(Harness::<Fussy>::new(&settings).is_ok());
}

#[test]
fn a_refusal_names_the_setting_and_what_would_do() {
    for (setting, expected) in [
        (("name", ""), "`name` must be set"),
        (
            ("port", "x"),
            r#"`port` cannot be "x": invalid digit found in string"#,
        ),
        (
            ("on", "yes"),
            r#"`on` cannot be "yes": use one of true, false"#,
        ),
        (("nmae", "n"), "`nmae` is not among the plugin's SETTINGS"),
    ] {
        let refusal = Harness::<Fussy>::new(&[setting]).err().unwrap();
        assert_eq!(refusal.to_string(), expected);
    }
}
