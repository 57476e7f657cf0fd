//! Each row of `java17.tsv` is a pattern, a replacement, a text, and what OpenJDK 17's
//! `replaceAll` made of them. Blanks are written as `␠␉␊␍`, and the empty string as `∅`.

use java_regex::{GaveUp, Regex, Replacement};

fn replace_all(pattern: &str, replacement: &str, text: &str) -> Result<String, String> {
    let mut regex = Regex::new(pattern)?;
    let replacement = Replacement::new(replacement, &regex)?;
    let mut replaced = String::new();
    let matched = regex.replace_all(text, &replacement, |piece| replaced.push_str(piece));
    assert_eq!(regex.is_match(text), matched, "{pattern}");
    Ok(if matched.unwrap() {
        replaced
    } else {
        text.to_owned()
    })
}

#[test]
fn patterns_match_and_are_refused_as_in_java() {
    let plain = |field: &str| {
        let symbols = [("␠", " "), ("␉", "\t"), ("␊", "\n"), ("␍", "\r"), ("∅", "")];
        let replace = |text: String, (symbol, plain)| text.replace(symbol, plain);
        symbols.into_iter().fold(field.to_owned(), replace)
    };
    let mut differences = String::new();
    for row in include_str!("java17.tsv").lines() {
        let fields: Vec<String> = row.split('\t').map(plain).collect();
        let ours = replace_all(&fields[0], &fields[1], &fields[2]);
        if ours.as_deref().unwrap_or("refused") != fields[3] {
            differences += &format!("{row}\tbut we give {ours:?}\n");
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn what_only_java_can_do_is_refused_by_name() {
    let deep = "(".repeat(10_000);
    for (pattern, reason) in [
        (
            r"\p{InGreek}",
            r"\p{InGreek} is not supported; use a script",
        ),
        (r"\p{javaLowerCase}", r"\p{javaLowerCase} is not supported"),
        (r"\Ga", r"\G is not supported"),
        (r"\X", r"\X is not supported"),
        (&deep, "nest more than 30 deep"),
        ("((a{1000}){1000}){1000}", "it is too large"),
    ] {
        let refusal = Regex::new(pattern).err().unwrap();
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn nested_repetition_is_linear_unless_it_must_backtrack_and_then_it_gives_up() {
    let text = "a".repeat(60);
    assert_eq!(Regex::new("(a+)+b").unwrap().is_match(&text), Ok(false));
    assert_eq!(
        Regex::new(r"(a+)+\1\d").unwrap().is_match(&text),
        Err(GaveUp)
    );
}
