//! Measures cases in turn, round after round, so that a slow spell of the machine hits them all.

use crate::measure::Measure;

/// A name, and how to measure it once.
pub type Case<'a> = (&'a str, &'a dyn Fn() -> Measure);

/// Prints the medians. The others are compared with the first case.
pub fn print(cases: &[Case], rounds: usize) {
    let mut seconds = vec![Vec::new(); cases.len()];
    let mut peaks = vec![0.0_f64; cases.len()];
    for _ in 0..rounds {
        for (index, (name, case)) in cases.iter().enumerate() {
            let measured = case();
            eprintln!("{name}: {:.2?}", measured.output.duration);
            seconds[index].push(measured.output.duration.as_secs_f64());
            peaks[index] = peaks[index].max(measured.megabytes);
        }
    }
    let medians: Vec<_> = seconds.into_iter().map(median).collect();
    println!("| | Wall | Against the first | Peak memory |\n|---|---|---|---|");
    for (((name, _), own), peak) in cases.iter().zip(&medians).zip(peaks) {
        println!("| {name} | {own:.2} s | {:.1}× | {peak:.0} MB |", medians[0] / own);
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
