//! Masks the inventory. A host's name, address, port and user are useless with a part hidden, so
//! each is either shown whole or left out.

use serde_json::Value as Json;

use super::Mask;
use crate::model::support::inventory::Inventory;
use crate::model::support::json::entries;

/// The variable that names a connection plugin. Without it, a host would be another machine.
const CONNECTION: &str = "ansible_connection";

impl Mask {
    /// Returns the inventory without the names and the values that are themselves secrets.
    pub fn inventory(&self, inventory: &Inventory) -> Inventory {
        let mut shown = inventory.clone();
        shown.hosts.retain(|name, _| !self.is_secret(name));
        for variables in shown.hosts.values_mut().filter_map(Json::as_object_mut) {
            variables.retain(|name, value| name == CONNECTION || !self.is_secret(&spelling(value)));
        }
        shown.groups.retain(|name, _| !self.is_secret(name));
        for group in shown.groups.values_mut() {
            group.hosts.retain(|name| !self.is_secret(name));
            group.children.retain(|name| !self.is_secret(name));
        }
        shown
    }

    /// Stops hiding a secret where it is only a part of a host's name, address, port or user.
    pub fn spare_hosts(&mut self, inventory: &Inventory) {
        for (name, variables) in &inventory.hosts {
            self.spared.add(name.as_bytes());
            for (_, value) in entries(variables) {
                self.spared.add(spelling(value).as_bytes());
            }
        }
    }
}

fn spelling(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::hosts::inventory::published;

    fn example() -> (Mask, Inventory) {
        let web = json!({"ansible_host": "127.0.0.1", "ansible_port": 2222, "ansible_user": "ops"});
        let inventory = json!({
            "hosts": {"web-1": web, "db-prod": {}, "db-prod-2": {}},
            "groups": {"zone_1": {"hosts": ["web-1", "db-prod"], "children": []}},
        });
        let mask = Mask::new(["1", "2222", "ops", "db-prod"].map(String::from));
        (mask, serde_json::from_value(inventory).unwrap())
    }

    #[test]
    fn an_inventory_has_each_name_whole_or_not_at_all() {
        let (mask, inventory) = example();
        let hosts = json!({"web-1": {"ansible_host": "127.0.0.1"}, "db-prod-2": {}});
        let children = json!({"zone_1": {"hosts": {"web-1": {}}}});
        let expected = json!({"all": {"hosts": hosts, "children": children}});
        assert_eq!(published(&mask.inventory(&inventory)), expected);
    }

    #[test]
    fn a_spared_name_is_whole_unless_it_is_a_secret() {
        let (mut mask, inventory) = example();
        mask.spare_hosts(&inventory);
        let masked = mask.text("1 at 127.0.0.1:22, db-prod, db-prod-2");
        assert_eq!(masked.0, "(hidden) at 127.0.0.1:22, (hidden), db-prod-2");
    }
}
