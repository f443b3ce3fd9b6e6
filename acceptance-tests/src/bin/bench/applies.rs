//! The ways to apply a workload, each to hosts that have never had it.

use crate::fleet::{Fleet, Shape, pipelining};
use crate::table;

pub fn run(shape: &Shape, rounds: usize) {
    let cases: [table::Case; _] = [
        ("`ansible-playbook`", &|| Fleet::start(shape).ansible(&[], &[])),
        ("The same with pipelining", &|| Fleet::start(shape).ansible(&[], &pipelining())),
        ("Apply, with its check", &|| Fleet::start(shape).terraform("apply -auto-approve", 0)),
    ];
    table::print(&cases, rounds);
}
