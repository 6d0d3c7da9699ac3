//! Medians, percentiles, and how they are printed.

#[derive(Clone, Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn add(&mut self, sample: f64) {
        self.0.push(sample);
    }

    /// By nearest rank.
    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let rank = (sorted.len() * percent).div_ceil(100);
        sorted.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// Each sample over the other's of the same round.
    pub fn over(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(own, other)| own / other).collect())
    }

    /// The median, then the lowest and the highest.
    pub fn as_ratio(&self) -> String {
        let [median, lowest, highest] = [50, 0, 100].map(|it| self.percentile(it));
        format!("{median:.2} ({lowest:.2}–{highest:.2})")
    }

    pub fn as_rate(&self) -> String {
        let rounded = (self.median() / 10.0).round() as u64 * 10;
        match rounded / 1000 {
            0 => format!("{rounded}/s"),
            thousands => format!("{thousands},{:03}/s", rounded % 1000),
        }
    }

    pub fn as_latency(&self) -> String {
        format!("{:.1} ms; {:.1} ms", self.median(), self.percentile(99))
    }
}

/// A Markdown table, which is printed when all is done.
pub struct Table(Vec<String>);

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        let rule = format!("|{}", "---|".repeat(headings.len()));
        Self(vec![format!("| {} |", headings.join(" | ")), rule])
    }

    pub fn add(&mut self, cells: &[&str]) {
        eprintln!("{}", self.0.push_mut(format!("| {} |", cells.join(" | "))));
    }

    pub fn print(&self) {
        if self.0.len() > 2 {
            println!("\n{}", self.0.join("\n"));
        }
    }
}

pub fn verdict(target: &str, is_met: bool) -> String {
    format!("{target}: {}", if is_met { "met" } else { "**missed**" })
}
