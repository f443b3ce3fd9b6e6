//! `make bench`: a whole `terraform plan` against `ansible-playbook --check`, on sshd containers.
//!
//! Arguments pick the parts: `WORKLOAD:HOSTS:ROUNDS`, or `share` for the provider's own share.

mod compare;
mod measure;
mod share;

const ALL: [&str; 5] =
    ["base-server:3:3", "role-server:3:3", "share", "base-server:30:1", "role-server:30:1"];

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    if arguments[0].ends_with("ansible-playbook") {
        return share::play_back(&arguments);
    }
    let parts =
        if arguments.len() > 1 { arguments[1..].to_vec() } else { ALL.map(Into::into).into() };
    for part in parts {
        match part.split(':').collect::<Vec<_>>()[..] {
            ["share"] => share::run(),
            [workload, hosts, rounds] => {
                compare::run(workload, hosts.parse().unwrap(), rounds.parse().unwrap())
            }
            _ => panic!("`{part}` is neither `share` nor `WORKLOAD:HOSTS:ROUNDS`"),
        }
    }
}
