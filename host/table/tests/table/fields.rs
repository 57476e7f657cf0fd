use flumewasm_config::model::table::{RowSource, Rows, UnfitValues, UnnamedColumns};
use flumewasm_table::{Losses, Parser, Row, Schema};

use crate::{parse, parser};

const COLUMNS: &str = "id int, name string, note string";

fn delimited() -> Rows {
    Rows::new(RowSource::Delimited)
}

fn regex(pattern: &str) -> Rows {
    Rows {
        pattern: Some(pattern.into()),
        ..Rows::new(RowSource::Regex)
    }
}

fn with_fields(rows: Rows, names: &str) -> Rows {
    Rows {
        fields: names.split(',').map(String::from).collect(),
        ..rows
    }
}

#[test]
fn empty_and_missing_fields_are_as_in_hive() {
    assert_eq!(
        parse(&delimited(), COLUMNS, ","),
        r#"[Null, String(""), Null]"#
    );
    assert_eq!(
        parse(&delimited(), COLUMNS, r"\N,\N,x"),
        r#"[Null, Null, String("x")]"#
    );
    let rows = Rows {
        null_text: Some("-".into()),
        ..delimited()
    };
    assert_eq!(
        parse(&rows, COLUMNS, r"-,\N,-"),
        r#"[Null, String("\\N"), Null]"#
    );
}

#[test]
fn fields_are_reordered_and_skipped_by_name() {
    let rows = with_fields(delimited(), "Name,, id");
    assert_eq!(
        parse(&rows, COLUMNS, "a,skip,7"),
        r#"[Int(7), String("a"), Null]"#
    );
    let rows = Rows {
        unnamed_columns: UnnamedColumns::Empty,
        ..with_fields(delimited(), "name")
    };
    assert_eq!(
        parse(&rows, COLUMNS, "a"),
        r#"[Null, String("a"), String("")]"#
    );
}

#[test]
fn a_delimiter_is_literal_and_a_pattern_is_not() {
    let expected = r#"[Int(1), String("a|b"), String("")]"#;
    let literal = Rows {
        delimiter: Some("||".into()),
        ..delimited()
    };
    assert_eq!(parse(&literal, COLUMNS, "1||a|b||"), expected);
    let pattern = Rows {
        pattern: Some(r"\s+".into()),
        ..delimited()
    };
    assert_eq!(parse(&pattern, COLUMNS, "1 \t a|b "), expected);
}

#[test]
fn a_byte_order_mark_and_a_line_end_are_not_data() {
    for rows in [delimited(), regex(r"(\d+),(.*)")] {
        assert_eq!(
            parse(&rows, "a int, b int", "\u{feff}1,2\r\n"),
            "[Int(1), Int(2)]"
        );
    }
}

#[test]
fn an_unfit_value_is_named_with_its_column_on_one_short_line() {
    assert_eq!(
        parse(&delimited(), COLUMNS, "x\ny,a"),
        r#"column `id`: "x\ny" is not a valid int"#
    );
    assert_eq!(
        parse(&delimited(), COLUMNS, "3000000000"),
        r#"column `id`: "3000000000" is out of range for int"#
    );
    assert_eq!(
        parse(&delimited(), COLUMNS, b"1,\xff"),
        "column `name`: \"\u{fffd}\" is not valid UTF-8"
    );
    assert!(parse(&delimited(), COLUMNS, "语".repeat(100_000)).len() < 200);
}

#[test]
fn unfit_values_become_null_when_told_to_and_losses_are_counted() {
    let mut parser = parser(
        &Rows {
            unfit: UnfitValues::Null,
            ..delimited()
        },
        "a int, b int",
    );
    let mut row = Row::default();
    parser.parse(b"x,2,extra,", &mut row).unwrap();
    assert_eq!(format!("{row:?}"), "[Null, Int(2)]");
    assert_eq!(
        parser.take_losses(),
        Losses {
            nulled_values: 1,
            extra_fields: 1,
            ..Losses::default()
        }
    );
    assert_eq!(parser.take_losses(), Losses::default());
}

#[test]
fn an_expression_must_match_the_whole_body_even_when_unfit_values_are_allowed() {
    for pattern in [r"(\d+)(?: (.+))?", r"(?!x)(\d+)(?: (.+))?"] {
        let rows = Rows {
            unfit: UnfitValues::Null,
            ..regex(pattern)
        };
        assert_eq!(
            parse(&rows, COLUMNS, "1 a\nb"),
            r#"[Int(1), String("a\nb"), Null]"#
        );
        assert_eq!(parse(&rows, COLUMNS, "1"), "[Int(1), Null, Null]");
        assert_eq!(
            parse(&rows, COLUMNS, "1x"),
            "the body does not match `pattern` from start to end"
        );
    }
}

#[test]
fn runaway_backtracking_rejects_the_event() {
    let message = parse(&regex(r"((?:a|a(?=a))+)\1b"), "a string", "a".repeat(60));
    assert!(message.contains("too many steps"), "{message}");
}

#[test]
fn settings_that_cannot_work_are_refused_before_any_event() {
    let schema = Schema::parse("id int, tags array<int>").unwrap();
    for (rows, cause) in [
        (
            with_fields(delimited(), "idd"),
            "in `fields`: there is no column `idd`; the columns are id, tags",
        ),
        (
            with_fields(delimited(), "id,ID"),
            "`fields` names `ID` twice",
        ),
        (
            delimited(),
            "column `tags` is array<int>, which only JSON can fill",
        ),
        (regex("a"), "no field fills a column"),
        (regex("(a)(b)(c)"), "`pattern` has 3 groups for 2 fields"),
        (regex("a)(b"), "`pattern` is not a valid expression"),
        (Rows::new(RowSource::Regex), "`pattern` is needed"),
        (
            Rows {
                pattern: Some("|".into()),
                ..delimited()
            },
            "`pattern` matches empty text",
        ),
        (
            Rows {
                delimiter: Some(String::new()),
                ..delimited()
            },
            "`delimiter` is empty",
        ),
        (
            with_fields(Rows::new(RowSource::Json), "id"),
            "`fields` does not apply",
        ),
    ] {
        let message = Parser::new(&rows, &schema).err().unwrap().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
