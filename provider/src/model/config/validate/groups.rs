//! Rules for groups, which `hosts`, `group_children` and `group_vars` can all bring into being.

use std::collections::{BTreeMap, BTreeSet};

use super::argument::Argument;

pub fn check(block: &Argument) {
    let mut groups = BTreeSet::from(["all", "ungrouped"]);
    for (name, mention) in group_mentions(block) {
        let is_first_mention = groups.insert(name);
        if is_first_mention {
            mention.require_inventory_name("group", name);
        }
    }

    for (name, host) in block.field("hosts").entries() {
        if groups.contains(name) {
            let rule =
                format!("has the name of the group `{name}`, so a pattern could mean either");
            host.reject("A host and a group share a name", rule);
        }
    }

    let group_children = block.field("group_children");
    if let Some(name) = group_leading_to_a_cycle(&group_children) {
        let rule = format!("makes a group contain itself, by way of `{name}`");
        group_children.reject("Circular groups", rule);
    }
}

/// Lists each place that names a group, with that name.
fn group_mentions<'a>(block: &Argument<'a>) -> Vec<(&'a str, Argument<'a>)> {
    let of_hosts =
        block.field("hosts").entries().flat_map(|(_, host)| host.field("groups").items());
    let children = block.field("group_children").entries().flat_map(|(_, list)| list.items());
    of_hosts
        .chain(children)
        .filter_map(|item| Some((item.value.as_str()?, item)))
        .chain(block.field("group_children").entries())
        .chain(block.field("group_vars").entries())
        .collect()
}

/// Removes, one by one, the groups whose children have no children left. Any group that remains
/// leads to a cycle. `all` contains every group, so having it as a child is a cycle too.
fn group_leading_to_a_cycle<'a>(group_children: &Argument<'a>) -> Option<&'a str> {
    let names_in =
        |list: Argument<'a>| list.items().filter_map(|child| child.value.as_str()).collect();
    let mut remaining: BTreeMap<&str, Vec<&str>> =
        group_children.entries().map(|(group, list)| (group, names_in(list))).collect();
    loop {
        let is_leaf = |child: &&str| *child != "all" && !remaining.contains_key(child);
        let removable = remaining.iter().find(|(_, children)| children.iter().all(is_leaf));
        let Some((&group, _)) = removable else { return remaining.into_keys().next() };
        remaining.remove(group);
    }
}
