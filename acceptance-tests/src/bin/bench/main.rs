//! `make bench`: a whole `terraform plan` or `apply` against `ansible-playbook`, on sshd containers.
//!
//! Arguments pick the parts. `share` measures the provider's own share, and `track` and `ledger`
//! what those cost. Any other is `WORKLOAD:HOSTS:ROUNDS`, and may end in one of these:
//!
//! - `:40ms`, or another round-trip delay between the controller and the hosts;
//! - `:each`, for a resource for each host;
//! - `:apply`, for applies in place of plans, which a delay may follow;
//! - `:places`, for plans on workers and in a container against local ones;
//! - `:volant`, to compare plans with the check of Volant too, which is not run unless asked for;
//! - `:alone`, for the provider's first apply and its plans with nothing to compare, on many hosts.

mod applies;
mod fleet;
mod ledger;
mod measure;
mod places;
mod plans;
mod relay;
mod share;
mod table;
mod track;

use std::time::Duration;

use self::fleet::Shape;
use self::plans::Rivals;

const ALL: [&str; 14] = [
    "base-server:3:3",
    "role-server:3:3",
    "base-server:3:1:40ms",
    "role-server:3:1:40ms",
    "role-server:10:1:each",
    "base-server:3:3:apply",
    "role-server:3:1:apply",
    "base-server:3:1:apply:40ms",
    "base-server:3:3:places",
    "base-server:10:1:alone",
    "base-server:100:1:alone",
    "track",
    "ledger",
    "share",
];

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    if arguments[0].ends_with("ansible-playbook") {
        return share::play_back(&arguments);
    }
    let parts =
        if arguments.len() > 1 { arguments[1..].to_vec() } else { ALL.map(Into::into).into() };
    for part in parts {
        let words: Vec<_> = part.split(':').collect();
        let own: [(_, fn()); _] =
            [("share", share::run), ("track", track::run), ("ledger", ledger::run)];
        if let Some((_, run)) = own.iter().find(|(name, _)| *name == part) {
            run();
            continue;
        }
        let [workload, hosts, rounds, ref variant @ ..] = words[..] else {
            panic!("`{part}` is not `share`, `track`, `ledger` or `WORKLOAD:HOSTS:ROUNDS`")
        };
        let mut shape = Shape { workload, hosts: hosts.parse().unwrap(), ..Shape::default() };
        match variant {
            [] | ["apply" | "places" | "volant" | "alone"] => {}
            ["each"] => shape.has_resource_for_each_host = true,
            [delay] | ["apply", delay] if delay.ends_with("ms") => {
                let milliseconds = delay.trim_end_matches("ms").parse().unwrap();
                shape.round_trip = Some(Duration::from_millis(milliseconds));
            }
            _ => panic!("`{part}` has an unknown ending"),
        }
        println!("\n{part}\n");
        let rounds = rounds.parse().unwrap();
        match variant {
            ["apply", ..] => applies::run(&shape, rounds),
            ["places"] => places::run(&shape, rounds),
            ["volant"] => plans::run(&shape, rounds, Rivals::AnsibleAndVolant),
            ["alone"] => plans::run(&shape, rounds, Rivals::Nobody),
            _ => plans::run(&shape, rounds, Rivals::Ansible),
        }
    }
}
