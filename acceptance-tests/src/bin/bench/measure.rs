//! Wall time and memory of a command, read from Linux's `/proc`.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::time::Duration;

use acceptance_tests::Output;
use acceptance_tests::process::Running;

/// Ansible needs many minutes for the larger workloads.
pub const TIME_LIMIT: Duration = Duration::from_secs(2 * 60 * 60);

pub struct Measure {
    pub output: Output,
    /// The peak of the proportional set sizes of all its processes together.
    pub megabytes: f64,
    /// The CPU time of all the provider's processes, without their children.
    pub provider_milliseconds: f64,
    /// The largest resident size of a provider process.
    pub provider_megabytes: f64,
}

pub fn measure(command: &mut Command, interval: Duration) -> Measure {
    let running = Running::start_with_limit(command, TIME_LIMIT);
    let (mut peak, mut provider_peak, mut threads) = (0.0_f64, 0.0_f64, BTreeMap::new());
    for tick in 0.. {
        if running.is_over() {
            break;
        }
        let (mut pending, mut total) = (vec![running.id.to_string()], 0.0);
        // Adding up pages is slow enough to show in the timing, so it is done less often.
        let adds_up = (tick * interval.as_millis()).is_multiple_of(250);
        while let Some(id) = pending.pop() {
            let is_provider = read(&format!("{id}/comm")).starts_with("terraform-prov");
            for task in fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten() {
                let task = format!("{id}/task/{}", task.file_name().display());
                pending
                    .extend(read(&format!("{task}/children")).split_whitespace().map(String::from));
                if is_provider
                    && let Some(Ok(nanoseconds)) =
                        read(&format!("{task}/schedstat")).split(' ').next().map(str::parse::<f64>)
                {
                    threads.insert(task, nanoseconds / 1e6);
                }
            }
            if is_provider {
                provider_peak = provider_peak.max(megabytes(&format!("{id}/status"), "VmHWM:"));
            }
            if adds_up {
                total += megabytes(&format!("{id}/smaps_rollup"), "Pss:");
            }
        }
        peak = peak.max(total);
        std::thread::sleep(interval);
    }
    let provider_milliseconds = threads.values().sum();
    Measure {
        output: running.wait(),
        megabytes: peak,
        provider_milliseconds,
        provider_megabytes: provider_peak,
    }
}

fn read(path: &str) -> String {
    fs::read_to_string(format!("/proc/{path}")).unwrap_or_default()
}

fn megabytes(path: &str, field: &str) -> f64 {
    let text = read(path);
    let kilobytes = text
        .lines()
        .find_map(|line| line.strip_prefix(field)?.trim_end_matches("kB").trim().parse().ok());
    kilobytes.unwrap_or(0.0) / 1024.0
}
