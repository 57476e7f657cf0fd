use flumewasm_config::model::{Size, Span};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn cutter(charset: Option<&str>, errors: DecodeErrors) -> Cutter {
    Cutter::new(charset, errors, None, None).unwrap()
}

fn joiner(start: &str, max_size: u64) -> Cutter {
    let multiline = Multiline {
        start: start.into(),
        max_size: Size(max_size),
        timeout: Span::seconds(1),
    };
    Cutter::new(None, DecodeErrors::Reject, Some(&multiline), None).unwrap()
}

fn cut(cutter: &Cutter, bytes: &[u8], ending: Ending) -> Reading {
    let (mut cursor, mut reading) = Default::default();
    cutter.cut(bytes, &mut cursor, ending, &Labels::default(), &mut reading);
    reading
}

fn bodies(reading: &Reading) -> Vec<&str> {
    let events = reading.batch.iter();
    events.map(|e| str::from_utf8(e.body()).unwrap()).collect()
}

#[test]
fn a_windows_file_gives_the_clean_files_events() {
    let plain = cutter(None, DecodeErrors::Reject);
    let reading = cut(&plain, b"\xef\xbb\xbfa\r\n\r\nb\r\nc", Ending::Open);
    assert_eq!(bodies(&reading), ["a", "", "b"]);
}

#[test]
fn bad_bytes_follow_the_decoding_policy() {
    let input = b"\xd6\xd0\xce\xc4\na\xffb\n";
    let read = |errors| cut(&cutter(Some("gb18030"), errors), input, Ending::Open);
    assert_eq!(bodies(&read(DecodeErrors::Replace)), ["中文", "a\u{fffd}b"]);
    assert_eq!(bodies(&read(DecodeErrors::Ignore)), ["中文", "ab"]);
    let strict = read(DecodeErrors::Reject);
    assert_eq!(bodies(&strict), ["中文"]);
    let letter = &strict.letters[0];
    assert_eq!((&*letter.body, letter.offset), (&b"a\xffb"[..], 5));
}

#[test]
fn a_joined_event_waits_for_the_next_start_or_a_pause() {
    let input = b"1 a\r\n x\r\n y\r\n2 b\n z\n3 half";
    let read = |ending| cut(&joiner(r"^\d", 100), input, ending);
    assert_eq!(bodies(&read(Ending::Open)), ["1 a\n x\n y"]);
    assert_eq!(bodies(&read(Ending::Paused))[1..], ["2 b\n z"]);
    assert_eq!(bodies(&read(Ending::Closed))[1..], ["2 b\n z", "3 half"]);
}

#[test]
fn a_joined_event_ends_at_its_size_cap() {
    let reading = cut(&joiner(r"^\d", 6), b"1 a\n x\n y\n z\n", Ending::Paused);
    assert_eq!(bodies(&reading), ["1 a\n x", " y\n z"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 3000, ..Default::default() })]

    #[test]
    fn events_do_not_depend_on_how_the_input_arrives(
        input in "\u{feff}?[1a\r\n]{0,40}",
        step in 1..9usize,
        joins: bool,
    ) {
        let mut cutter = if joins { joiner("^1", 9) } else { cutter(None, DecodeErrors::Reject) };
        cutter.max_event_size = 6;
        let input = input.as_bytes();
        let whole = cut(&cutter, input, Ending::Closed);

        let (mut cursor, mut reading) = (Cursor::default(), Reading::default());
        for end in (0..input.len()).step_by(step).chain([input.len()]) {
            let ending = if end == input.len() { Ending::Closed } else { Ending::Open };
            let bytes = &input[cursor.offset as usize..end];
            let used = cutter.cut(bytes, &mut cursor, ending, &Labels::default(), &mut reading);
            prop_assert!(bytes.len() - used < cutter.longest_wait());
        }
        prop_assert_eq!(cursor.offset, input.len() as u64);
        prop_assert_eq!(bodies(&reading), bodies(&whole));
        let offsets = |r: &Reading| r.letters.iter().map(|l| l.offset).collect::<Vec<_>>();
        prop_assert_eq!(offsets(&reading), offsets(&whole));
    }
}
