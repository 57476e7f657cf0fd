//! The README's chart: a pair of bars from zero for each contest, each pair to its own scale.

use std::fmt::Write;

use super::report::{Row, Unit, figure};

const WIDTH: usize = 720;
const MARGIN: usize = 20;
const PAIR_HEIGHT: usize = 82;
const BARS_LEFT: f64 = 104.0;
const LONGEST_BAR: f64 = 400.0;

pub fn svg(rows: &[&Row], machine: &str) -> String {
    let height = rows.len() * PAIR_HEIGHT + 2 * MARGIN + 8;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="system-ui, sans-serif" font-size="13" fill="#1f2328" role="img">
<title>flumewasm against Apache Flume 1.11</title>
<rect width="100%" height="100%" rx="8" fill="#fff"/>
"##
    );
    for (place, row) in rows.iter().enumerate() {
        pair(&mut svg, row, MARGIN + place * PAIR_HEIGHT);
    }
    let (bottom, machine) = (height - 16, escaped(machine));
    _ = writeln!(
        svg,
        r##"<text x="{MARGIN}" y="{bottom}" font-size="11" fill="#59636e">Medians, against Apache Flume 1.11 on {machine}</text>
</svg>"##
    );
    svg
}

fn pair(svg: &mut String, row: &Row, top: usize) {
    let Some(other) = &row.compared else {
        return;
    };
    let (ours, theirs) = (row.ours.median, other.sample.median);
    let (unit, margin) = match row.unit {
        Unit::PeakMebibytes => (
            "peak memory, MiB".into(),
            figure(other.ratio * 100.0) + "% of",
        ),
        unit => (unit.to_string(), figure(other.ratio) + "×"),
    };
    let margin = format!("{margin} {}’s", other.with);
    let (what, baseline) = (escaped(&row.what), top + 12);
    _ = writeln!(
        svg,
        r##"<text x="{MARGIN}" y="{baseline}" font-weight="600">{what}<tspan dx="8" font-weight="400" fill="#59636e">{unit}</tspan></text>"##
    );
    let bars = [
        ("flumewasm", ours, "#0969da", margin.as_str(), top + 22),
        (other.with, theirs, "#afb8c1", "", top + 44),
    ];
    for (name, value, colour, note, y) in bars {
        let length = LONGEST_BAR * value / ours.max(theirs);
        let (end, baseline, value) = (BARS_LEFT + length + 6.0, y + 14, figure(value));
        _ = writeln!(
            svg,
            r#"<text x="{MARGIN}" y="{baseline}">{name}</text><rect x="{BARS_LEFT}" y="{y}" width="{length:.1}" height="18" fill="{colour}"/><text x="{end:.1}" y="{baseline}">{value}<tspan dx="8" font-weight="600" fill="{colour}">{note}</tspan></text>"#
        );
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
