//! The README's chart: a group of bars from zero for each measure, each group to its own scale.

use std::fmt::Write;

use super::report::{Comparison, Row, Unit, figure};

const WIDTH: usize = 720;
const MARGIN: usize = 20;
const BAR_STEP: usize = 22;
/// A group's heading, and the gap below its bars.
const GROUP_SPACE: usize = 38;
const BARS_LEFT: f64 = 120.0;
const LONGEST_BAR: f64 = 360.0;

/// Neighbouring rows that compare one figure of ours with several peers make one group.
pub fn svg(rows: &[&Row], machine: &str) -> String {
    let (mut groups, mut top) = (String::new(), MARGIN);
    for rows in rows.chunk_by(|a, b| (&a.what, a.unit) == (&b.what, b.unit)) {
        top += group(&mut groups, rows, top);
    }
    let (height, bottom, machine) = (top + MARGIN + 8, top + 12, escaped(machine));
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="system-ui, sans-serif" font-size="13" fill="#1f2328" role="img">
<title>flumewasm against other programs that do the same job</title>
<rect width="100%" height="100%" rx="8" fill="#fff"/>
{groups}<text x="{MARGIN}" y="{bottom}" font-size="11" fill="#59636e">Medians on {machine}</text>
</svg>
"##
    )
}

/// Returns its height. Our bar bears its ratio to the first peer's.
fn group(svg: &mut String, rows: &[&Row], top: usize) -> usize {
    let (row, peers) = (rows[0], rows.iter().filter_map(|it| it.compared.as_ref()));
    let Some(Comparison { with, ratio, .. }) = &row.compared else {
        return 0;
    };
    let (unit, margin) = match row.unit {
        Unit::EventsPerSecond | Unit::EventsPerCpuSecond | Unit::MegabytesPerSecond => {
            (row.unit.to_string(), figure(*ratio) + "×")
        }
        cost => (
            format!("{cost}, less is better"),
            figure(ratio * 100.0) + "% of",
        ),
    };
    let margin = format!("{margin} {with}’s");
    let (what, baseline) = (escaped(&row.what), top + 12);
    _ = writeln!(
        svg,
        r##"<text x="{MARGIN}" y="{baseline}" font-weight="600">{what}<tspan dx="8" font-weight="400" fill="#59636e">{unit}</tspan></text>"##
    );
    let mut bars = vec![("flumewasm", row.ours.median, "#0969da", &*margin)];
    bars.extend(peers.map(|peer| (&*peer.with, peer.sample.median, "#afb8c1", "")));
    let greatest = bars.iter().map(|bar| bar.1).fold(0.0, f64::max);
    for (place, &(name, value, colour, note)) in bars.iter().enumerate() {
        let (y, length) = (top + (place + 1) * BAR_STEP, LONGEST_BAR * value / greatest);
        let (end, baseline, value) = (BARS_LEFT + length + 6.0, y + 14, figure(value));
        _ = writeln!(
            svg,
            r#"<text x="{MARGIN}" y="{baseline}">{name}</text><rect x="{BARS_LEFT}" y="{y}" width="{length:.1}" height="18" fill="{colour}"/><text x="{end:.1}" y="{baseline}">{value}<tspan dx="8" font-weight="600" fill="{colour}">{note}</tspan></text>"#
        );
    }
    GROUP_SPACE + bars.len() * BAR_STEP
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

#[cfg(test)]
mod tests {
    use super::super::report::Sample;
    use super::*;

    #[test]
    fn peers_of_one_measure_share_our_bar_and_its_scale() {
        let row = |peer, theirs| {
            let row = Row::new("job", Unit::EventsPerSecond, Sample::of([100.0]));
            row.against(peer, Sample::of([theirs]))
        };
        let svg = svg(&[&row("Fast", 50.0), &row("Slow", 25.0)], "a machine");
        let bars = svg.lines().filter(|line| line.contains(r#"height="18""#));
        let widths = bars.filter_map(|bar| bar.split_once(r#" width=""#)?.1.split('"').next());
        assert_eq!(Vec::from_iter(widths), ["360.0", "180.0", "90.0"]);
        assert!(svg.contains("2× Fast’s"), "{svg}");
    }
}
