//! A host's facts, in a form that stays the same from one plan to the next.

use std::sync::LazyLock;

use serde_json::{Map, Value as Json};

use crate::model::config::RunArguments;
use crate::model::support::json::entries;
use crate::model::support::mask::Mask;

const PLAYBOOK: &str = r#"
- hosts: all
  gather_facts: false
  tasks:
    - name: Gather facts
      ansible.builtin.gather_facts:
        gather_subset: "{{ terraform_gather_subset or omit }}"
        filter: "{{ terraform_filter or omit }}"
      register: terraform_gathered
    - name: Publish the facts
      ansible.builtin.set_stats:
        per_host: true
        aggregate: false
        data:
          facts: "{{ terraform_gathered.ansible_facts | default({}) }}"
"#;

/// The replay's code, which has the one list of each kind of unstable fact.
///
/// The lists below add what only an attribute may leave out or sort. A replay has to compare those
/// values, as the order of addresses, or knows them in another way, or never meets them.
const FINGERPRINT: &str = include_str!("../../python/terraform_ansible/host/fingerprint.py");

/// The changing facts, which are left out unless `filter` names them. `env` can also hold secrets.
static VOLATILE_FACTS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    shared("_VOLATILE_FACTS", &["date_time", "facter", "lastboot", "ohai", "pagefilefree_mb"])
});

/// The changing keys, which are left out of facts such as `mounts` and `memory_mb`.
static VOLATILE_KEYS: LazyLock<Vec<&str>> =
    LazyLock::new(|| shared("_VOLATILE_PARTS_OF_FACTS", &["nocache"]));

/// The lists that come in another order each time, and so are sorted.
static UNORDERED_FACTS: LazyLock<Vec<&str>> =
    LazyLock::new(|| shared("_UNORDERED_FACTS", &["all_ipv4_addresses", "all_ipv6_addresses"]));

/// The entries that describe the gathering, and not the host.
const NO_FACTS: [&str; 3] = ["gather_subset", "module_setup", "_ansible_facts_gathered"];

/// The prefixes of the facts whose keys come from the host and can be secrets. The keys of all
/// other facts are Ansible's own.
const FACTS_WITH_FREE_KEYS: [&str; 6] =
    ["cmdline", "env", "facter", "local", "ohai", "proc_cmdline"];

/// Returns `run` with a playbook that publishes each host's facts under `facts`.
pub fn gathering(
    mut run: RunArguments,
    gather_subset: &[String],
    filter: &[String],
) -> RunArguments {
    run.playbook_content = Some(PLAYBOOK.to_owned());
    run.extra_vars.insert("terraform_gather_subset".to_owned(), gather_subset.into());
    run.extra_vars.insert("terraform_filter".to_owned(), filter.into());
    run
}

/// Returns each host's facts for the attribute. `outputs` are those of [`gathering`], unmasked, since
/// the filter has to see the real names.
pub fn by_host(outputs: &Json, filter: &[String], mask: &Mask) -> Json {
    let masked = |(name, value): (String, Json)| {
        let has_own_keys = !FACTS_WITH_FREE_KEYS.iter().any(|free| name.starts_with(free));
        let value = if has_own_keys { mask.json_values(&value) } else { mask.json(&value) };
        (name, value.into_attribute())
    };
    let facts = |published: &Json| -> Json {
        stable(&published["facts"], filter).into_iter().map(masked).collect()
    };
    let hosts = entries(&outputs["per_host"]);
    hosts.map(|(host, published)| (mask.text(host).to_string(), facts(published))).collect()
}

/// Returns the strings of the list `name` in [`FINGERPRINT`], and `more`.
fn shared(name: &str, more: &[&'static str]) -> Vec<&'static str> {
    let (_, rest) = FINGERPRINT.split_once(&format!("\n{name} = [")).expect("the list is there");
    let list = rest.split(']').next().unwrap_or_default();
    list.split('"').skip(1).step_by(2).chain(more.iter().copied()).collect()
}

fn stable(gathered: &Json, filter: &[String]) -> Map<String, Json> {
    let without_prefix = |name: &str| name.strip_prefix("ansible_").unwrap_or(name).to_owned();
    let mut facts = Map::new();
    for (name, value) in gathered.as_object().into_iter().flatten() {
        let (name, mut value) = (without_prefix(name), value.clone());
        if NO_FACTS.contains(&&*name) || name.starts_with("discovered_interpreter_") {
            continue;
        }
        let is_named = filter.iter().any(|pattern| without_prefix(pattern) == name);
        let of_other_tool = name.starts_with("facter_") || name.starts_with("ohai_");
        if !is_named && (VOLATILE_FACTS.contains(&&*name) || of_other_tool) {
            continue;
        }
        // The keys of custom facts are the user's, so none is taken for a changing one.
        if !is_named && name != "local" {
            remove_volatile_keys(&mut value);
        }
        if let Some(items) = value.as_array_mut().filter(|_| UNORDERED_FACTS.contains(&&*name)) {
            items.sort_by_cached_key(|item| item.get("mount").unwrap_or(item).to_string());
        }
        facts.insert(name, value);
    }
    facts
}

fn remove_volatile_keys(value: &mut Json) {
    match value {
        Json::Array(items) => items.iter_mut().for_each(remove_volatile_keys),
        Json::Object(entries) => {
            entries.retain(|key, _| !VOLATILE_KEYS.contains(&key.as_str()));
            entries.values_mut().for_each(remove_volatile_keys);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_lists_of_the_replay_are_read_whole() {
        assert_eq!(
            VOLATILE_FACTS[..5],
            ["env", "loadavg", "memfree_mb", "swapfree_mb", "uptime_seconds"]
        );
        assert_eq!((VOLATILE_FACTS.len(), VOLATILE_KEYS.len(), UNORDERED_FACTS.len()), (10, 9, 6));
    }

    #[test]
    fn what_changes_by_itself_is_left_out_unless_the_filter_names_it() {
        let gathered = json!({
            "ansible_date_time": {"hour": "3"},
            "ansible_env": {"TOKEN": "x"},
            "ansible_local": {"disk": {"free": 1}},
            "ansible_mounts": [{"mount": "/b", "size_available": 1}, {"mount": "/a"}],
            "module_setup": true,
        });
        let expected =
            json!({"local": {"disk": {"free": 1}}, "mounts": [{"mount": "/a"}, {"mount": "/b"}]});
        assert_eq!(Json::from(stable(&gathered, &["*".into()])), expected);
        assert_eq!(stable(&gathered, &["ansible_date_time".into()])["date_time"]["hour"], "3");
    }

    #[test]
    fn a_secret_neither_hides_a_fact_from_the_filter_nor_changes_a_key_of_ansibles() {
        let gathered = json!({
            "ansible_env": {"TOKEN": "x"},
            "ansible_user_id": "ansible",
            "ansible_python": {"version": {"major": 3}},
            "ansible_local": {"ansible": 1},
        });
        let outputs = json!({"per_host": {"web": {"facts": gathered}}});
        let mask = Mask::new(["ansible", "version", "facts", "per_host"].map(String::from));
        let expected = json!({"web": {
            "user_id": "(hidden)",
            "python": {"version": {"major": 3}},
            "local": {"(hidden)": 1},
        }});
        assert_eq!(by_host(&outputs, &[], &mask), expected);
    }
}
