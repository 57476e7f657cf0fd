//! Numbered events, and a count of what went wrong with them.

/// The event of this number. Each has its own length and filling, so a cut or a splice shows.
pub fn event(number: u64) -> String {
    let filling = format!("{number:x},").repeat(1 + number as usize % 13);
    format!("{number} {filling}.")
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Audit {
    /// Events that are nowhere.
    pub lost: u64,
    /// Copies beyond the first.
    pub doubled: u64,
    /// Lines that are no event that was sent.
    pub torn: u64,
}

impl Audit {
    /// Compares lines with the events numbered below `sent`.
    pub fn of(lines: &[String], sent: u64) -> Self {
        let (mut audit, mut seen) = (Self::default(), vec![false; sent as usize]);
        for line in lines {
            let number = line.split(' ').next().and_then(|it| it.parse().ok());
            match number.filter(|&number| number < sent && *line == event(number)) {
                Some(n) => {
                    audit.doubled += u64::from(std::mem::replace(&mut seen[n as usize], true))
                }
                None => audit.torn += 1,
            }
        }
        audit.lost = seen.iter().filter(|&&seen| !seen).count() as u64;
        audit
    }
}

#[test]
fn each_kind_of_fault_is_counted() {
    let (cut, spliced) = (event(3)[..5].to_owned(), event(3) + &event(4));
    let lines = [event(0), event(2), event(2), cut, spliced, event(5)];
    let Audit {
        lost,
        doubled,
        torn,
    } = Audit::of(&lines, 5);
    assert_eq!((lost, doubled, torn), (3, 1, 3));
}
