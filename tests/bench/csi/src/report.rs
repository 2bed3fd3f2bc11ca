//! Samples, and printing them.

use std::time::Instant;

use anyhow::Result;

#[derive(Clone, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    /// In milliseconds.
    pub async fn time<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let start = Instant::now();
        let outcome = work.await;
        self.0.push(start.elapsed().as_secs_f64() * 1000.0);
        outcome
    }

    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[sorted.len() / 2]
    }
}

pub fn figure(what: &str, value: f64, unit: &str) {
    line(what, value, unit, "");
}

pub fn at_most(what: &str, value: f64, unit: &str, target: f64) {
    line(what, value, unit, &format!("at most {target}: {}", if value <= target { "met" } else { "MISSED" }));
}

pub fn at_least(what: &str, value: f64, unit: &str, target: f64) {
    line(what, value, unit, &format!("at least {target}: {}", if value >= target { "met" } else { "MISSED" }));
}

fn line(what: &str, value: f64, unit: &str, verdict: &str) {
    println!("{}", format!("  {what:<48}{value:>10.2} {unit:<6}{verdict}").trim_end());
}
