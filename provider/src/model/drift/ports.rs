//! Recognises a listener whose port number the system drew, and draws anew at each restart.

use super::watch::Entries;

/// The host ends the entry of a port in the ephemeral range with `DRAWN` if the kernel may have
/// drawn its number, and with `CHOSEN` if the program asked for it.
const DRAWN: &str = " [drawn]";
const CHOSEN: &str = " [chosen]";

/// RPC services such as `rpc.statd` draw a privileged UDP port from this range.
const DRAWN_BY_RPC: std::ops::Range<u16> = 512..1024;

/// Returns the programs and addresses of an entry, which is all of it that is for the user.
pub fn listeners(entry: &str) -> &str {
    entry.strip_suffix(DRAWN).or_else(|| entry.strip_suffix(CHOSEN)).unwrap_or(entry)
}

pub fn is_in_ephemeral_range(entry: &str) -> bool {
    listeners(entry) != entry
}

/// Returns `accepted` with each drawn port under the number that its listener has `now`.
pub fn renumbered(accepted: &Entries, now: &Entries) -> Entries {
    let mut appeared: Vec<_> =
        now.iter().filter(|(name, _)| !accepted.contains_key(*name)).collect();
    let successors = accepted.iter().map(|old @ (name, entry)| {
        let successor = match now.get_key_value(name) {
            Some(same) => (listeners(same.1) == listeners(entry)).then_some(same),
            None => {
                let kind = drawn_kind(old);
                let moved =
                    appeared.iter().position(|new| kind.is_some() && drawn_kind(*new) == kind);
                moved.map(|index| appeared.remove(index))
            }
        };
        let (name, entry) = successor.unwrap_or(old);
        (name.clone(), entry.clone())
    });
    successors.collect()
}

/// Returns the protocol and the listeners of a port, if its number may have been drawn.
fn drawn_kind<'a>((name, entry): (&'a String, &'a String)) -> Option<(&'a str, &'a str)> {
    let (protocol, number) = name.split_once('/')?;
    let is_of_rpc = protocol == "port:udp" && DRAWN_BY_RPC.contains(&number.parse().ok()?);
    (is_of_rpc || entry.ends_with(DRAWN)).then(|| (protocol, listeners(entry)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::drift::fleet::changes;

    fn findings(accepted: &[(&str, &str)], now: &[(&str, &str)]) -> Vec<String> {
        let [accepted, now]: [Entries; 2] = [accepted, now].map(|ports| {
            ports.iter().map(|(name, entry)| (format!("port:{name}"), entry.to_string())).collect()
        });
        changes(&renumbered(&accepted, &now), &now).into_keys().collect()
    }

    #[test]
    fn a_restart_that_draws_other_numbers_is_no_finding() {
        let (low, high) = ("rpc.statd on 127.0.0.1", "rpc.statd on 0.0.0.0 [drawn]");
        let before = [("udp/712", low), ("udp/40001", high), ("tcp/40003", high)];
        let after = [("udp/955", low), ("udp/50001", high), ("tcp/33333", high)];
        assert!(findings(&before, &after).is_empty());
    }

    #[test]
    fn a_new_range_of_ephemeral_ports_is_no_finding() {
        let ports = |entry| [("tcp/8000", entry)];
        assert!(findings(&ports("web on ::"), &ports("web on :: [chosen]")).is_empty());
    }

    #[test]
    fn another_listener_a_further_port_and_a_chosen_number_are_findings() {
        let drawn = ("udp/40001", "app on :: [drawn]");
        let other = ("udp/51820", "rogue on :: [drawn]");
        assert_eq!(findings(&[drawn], &[other]), ["port:udp/40001", "port:udp/51820"]);
        assert_eq!(findings(&[drawn], &[drawn, ("udp/51820", drawn.1)]), ["port:udp/51820"]);
        assert_eq!(findings(&[drawn], &[]), ["port:udp/40001"]);
        for entry in ["app on ::", "app on :: [chosen]"] {
            let moved = findings(&[("tcp/8080", entry)], &[("tcp/9090", entry)]);
            assert_eq!(moved, ["port:tcp/8080", "port:tcp/9090"]);
        }
    }
}
