//! The Gregorian calendar, extended backwards.
//!
//! Days are counted in years that begin on 1 March, which puts the leap day last.

pub(super) const DAY_MS: i64 = 86_400_000;
const DAYS_IN_400_YEARS: i64 = 146_097;
/// From 1 March of the year 0 to 1 January 1970.
const DAYS_TO_EPOCH: i64 = 719_468;

/// A date and time as a wall clock shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Civil {
    /// 0 to 9999.
    pub year: i32,
    /// 1 to 12.
    pub month: u8,
    /// From 1.
    pub day: u8,
    /// 0 to 23.
    pub hour: u8,
    /// 0 to 59.
    pub minute: u8,
    /// 0 to 59.
    pub second: u8,
    /// 0 to 999.
    pub millisecond: u16,
}

impl Civil {
    /// Midnight at the start of 1970.
    pub const EPOCH: Self = Self {
        year: 1970,
        month: 1,
        day: 1,
        hour: 0,
        minute: 0,
        second: 0,
        millisecond: 0,
    };

    /// Whether there is such a date and time.
    #[inline]
    pub fn is_valid(self) -> bool {
        let year = self.year;
        let days = match self.month {
            2 => 28 + u8::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        (0..=9999).contains(&year)
            && (1..=12).contains(&self.month)
            && (1..=days).contains(&self.day)
            && self.hour < 24
            && self.minute < 60
            && self.second < 60
            && self.millisecond < 1000
    }

    /// The instant at which a clock in UTC shows this, if it is valid.
    #[inline]
    pub fn as_utc(self) -> Option<i64> {
        if !self.is_valid() {
            return None;
        }
        // Counting from 400 years earlier keeps every number positive.
        let year = self.year as u32 + 400 - u32::from(self.month < 3);
        let month = (u32::from(self.month) + 9) % 12;
        let days = year * 365 + year / 4 - year / 100 + year / 400;
        let days = days + (153 * month + 2) / 5 + u32::from(self.day) - 1;
        let days = i64::from(days) - DAYS_IN_400_YEARS - DAYS_TO_EPOCH;
        let minutes = i64::from(self.hour) * 60 + i64::from(self.minute);
        let seconds = minutes * 60 + i64::from(self.second);
        Some(days * DAY_MS + seconds * 1000 + i64::from(self.millisecond))
    }

    /// What a clock in UTC shows at an instant.
    pub fn from_utc(instant: i64) -> Self {
        let days = instant.div_euclid(DAY_MS) + DAYS_TO_EPOCH;
        let ms = instant.rem_euclid(DAY_MS);
        let era = days.div_euclid(DAYS_IN_400_YEARS);
        let day = days.rem_euclid(DAYS_IN_400_YEARS);
        let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
        let day = day - (year * 365 + year / 4 - year / 100);
        let month = (5 * day + 2) / 153;
        Self {
            year: (era * 400 + year + i64::from(month >= 10)) as i32,
            month: ((month + 2) % 12 + 1) as u8,
            day: (day - (153 * month + 2) / 5 + 1) as u8,
            hour: (ms / 3_600_000) as u8,
            minute: (ms / 60_000 % 60) as u8,
            second: (ms / 1000 % 60) as u8,
            millisecond: (ms % 1000) as u16,
        }
    }
}
