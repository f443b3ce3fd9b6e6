//! The user's inventories, vaults and settings mean to the provider what they mean to Ansible.

use acceptance_tests::{Output, Project};
use serde_json::json;

use crate::fast::{REPLAYED, logging};
use crate::{CONFIG, COUNT};

/// An inventory plugin that takes its hosts from `../host/machines`, as one for a cloud would.
const CLOUD_PLUGIN: &str = r#"
import sys
from ansible.plugins.inventory import BaseInventoryPlugin, Cacheable

DOCUMENTATION = """
name: cloud
extends_documentation_fragment: [inventory_cache]
options: {plugin: {description: Its name.}}
"""

class InventoryModule(BaseInventoryPlugin, Cacheable):
    NAME = "cloud"

    def parse(self, inventory, loader, path, cache=True):
        super().parse(inventory, loader, path)
        self._read_config_data(path)
        names = self._cache.get("names") if cache else None
        if names is None:
            names = self._cache["names"] = open("../host/machines").read().split()
        for name in names:
            inventory.add_host(name)
            inventory.set_variable(name, "ansible_connection", "local")
            inventory.set_variable(name, "ansible_python_interpreter", sys.executable)
"#;

fn ansible(project: &Project, line: &str) -> Output {
    Output::of(project.program("sh").args(["-ec", line])).exits(0)
}

#[test]
fn a_cached_inventory_is_refreshed_and_cached_facts_are_kept() {
    let tasks = r#"- copy: {dest: "{{ root }}/{{ inventory_hostname }}", content: "{{ rack | default('none') }}"}"#;
    let project = Project::local(tasks, "hosts = {}\ninventory_files = [\"cloud.yml\"]");
    project.write("plugins/cloud.py", CLOUD_PLUGIN);
    project.write(
        "cloud.yml",
        "{plugin: cloud, cache: true, cache_plugin: jsonfile, cache_connection: ../inventory-cache}",
    );
    project.write(
        "ansible.cfg",
        "[defaults]\ninventory_plugins = plugins\nfact_caching = jsonfile\n\
         fact_caching_connection = ../fact-cache\n",
    );
    project.write("../host/machines", "one");
    ansible(&project, "ansible -i cloud.yml one -m set_fact -a 'rack=r7 cacheable=true'");
    project.set_up();
    assert_eq!(project.read("../host/one"), "r7");

    project.write("../host/machines", "one two");
    project.changes();
    project.set_up();
    assert_eq!([project.read("../host/one"), project.read("../host/two")], ["r7", "none"]);
}

#[test]
fn host_vars_make_no_host_and_reach_those_that_exist() {
    let tasks = format!(
        "{COUNT}- meta: refresh_inventory\n\
         - set_stats: {{data: {{all: '{{{{ groups.all }}}}', own: '{{{{ text }}}}', \
           local: '{{{{ hostvars.localhost.text }}}}'}}}}"
    );
    let arguments = r#"
        hosts           = {}
        inventory_files = ["hosts.ini"]
        host_vars = {
          web       = { text = "{{ 7*7 }}" }
          wbe       = { ansible_connection = "local" }
          localhost = { text = "implicit" }
        }"#;
    let project = Project::local(&tasks, arguments);
    project.write(
        "hosts.ini",
        "web text=old ansible_connection=local ansible_python_interpreter='{{ ansible_playbook_python }}'",
    );

    project.apply().has("`host_vars` names `wbe`, which is in no inventory");

    assert_eq!(project.read("../host/runs"), "web\n");
    let expected = json!({"all": ["web"], "own": "{{ 7*7 }}", "local": "implicit"});
    assert_eq!(project.state()["outputs"]["value"], expected);
}

#[test]
fn the_teardown_of_one_list_of_roles_runs_though_another_was_just_added() {
    let project = Project::local(CONFIG, "");
    for role in ["web", "db"] {
        project.write(&format!("roles/{role}/tasks/main.yml"), "- debug: {}");
        let task = format!("copy: {{dest: '{{{{ root }}}}/{role}-removed', content: x}}");
        let play = format!("- {{hosts: all, gather_facts: false, tasks: [{task}]}}");
        project.write(&format!("{role}-down.yml"), play);
    }
    project.write("ansible.cfg", "[defaults]\ngathering = explicit\n");
    let configure = |role: &str| {
        let resource = format!(
            "resource \"ansible_run\" \"app\" {{\nfor_each = toset([\"{role}\"])\n\
             roles = [each.key]\ndestroy_playbook = \"${{each.key}}-down.yml\"\nlock = false\n\
             hosts = {{ node1 = {{ connection = \"local\" }} }}\n\
             lifecycle {{ create_before_destroy = true }}\n}}\n"
        );
        project.write("main.tf", resource);
    };
    // Terraform updates this after the new resource is made, and before the old one is destroyed.
    project.write(
        "order.tf",
        "resource \"terraform_data\" \"between\" {\ninput = values(ansible_run.app)[*].id\n}\n",
    );
    configure("web");
    project.set_up();

    configure("db");
    let output = project.set_up();

    let position = |words: &str| output.text.find(words).unwrap();
    assert!(position("Creation complete") < position("Destroying..."), "{}", output.text);
    output.lacks("was skipped");
    assert!(project.exists("../host/web-removed"));
}

#[test]
fn pipelining_is_on_unless_ansible_reads_a_setting_for_it() {
    let tasks = "- set_stats: {data: {is_on: \"{{ lookup('config', 'pipelining', \
                 plugin_type='connection', plugin_name='ssh') }}\"}}";
    let cases = [
        ("[ssh_connection]\n  Pipelining: False\n", false),
        ("[defaults]\n# pipelining = False\n[other]\npipelining = False\n", true),
    ];
    for (settings, is_on) in cases {
        let project = Project::local(tasks, "");
        project.write("ansible.cfg", settings);
        project.set_up();
        assert_eq!(project.state()["outputs"]["value"]["is_on"], is_on, "{settings}");
    }
}

#[test]
fn a_vault_id_reaches_its_script_and_binary_values_come_as_base64() {
    let files = r#"vault_password_files = ["prod@keys-client.sh", "me@home.txt"]"#;
    let tasks = r#"- copy: {dest: "{{ root }}/opened", content: "{{ first }} {{ second }}"}"#;
    let project =
        Project::local(tasks, &format!("{files}\nvars_files = [\"prod.yml\", \"own.yml\"]"));
    project.write_script("keys-client.sh", "#!/bin/sh\necho \"password-of-$2\"\n");
    project.write("me@home.txt", "own-password");
    project.write("prod.yml", "first: a\nkey: !!binary |\n  /wAB\n  Ag==\nnames: !!set {x, y}\n");
    project.write("own.yml", "second: b\n");
    ansible(
        &project,
        "ansible-vault encrypt --vault-id prod@keys-client.sh prod.yml
         ansible-vault encrypt --vault-password-file me@home.txt own.yml",
    );
    project.write(
        "vault.tf",
        format!(
            "ephemeral \"ansible_vault\" \"prod\" {{\nfile = \"prod.yml\"\n{files}\n\
             lifecycle {{\npostcondition {{\nerror_message = \"Other values.\"\n\
             condition = self.values.key == \"/wABAg==\" && join(\"\", self.values.names) == \"xy\"\n\
             }}\n}}\n}}\n"
        ),
    );

    project.set_up().has("ephemeral.ansible_vault.prod: Closing complete");

    assert_eq!(project.read("../host/opened"), "a b");
}

#[test]
fn a_folder_in_a_pods_volume_serves_as_the_cache_after_each_mount() {
    let project = logging(Project::local(CONFIG, ""));
    ansible(&project, "mkdir ../volume; chmod 2777 ../volume");
    project.provider("cache_dir = \"../volume/ansible\"");
    project.set_up();

    // Kubernetes does this to a volume under `fsGroup`.
    ansible(&project, "chmod -R g+rwX ../volume; find ../volume -type d -exec chmod g+s {} +");

    project.no_changes().has(REPLAYED);
}
