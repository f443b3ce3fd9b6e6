//! Users' values reach Ansible as they were written.

use acceptance_tests::Project;
use serde_json::{Value as Json, json};

use crate::CONFIG;

#[test]
fn variables_keep_their_types_and_text_stays_text() {
    let tasks = r#"
- set_stats:
    data: {extra: "{{ values }}", own: "{{ own }}", inherited: "{{ inherited }}", groups: "{{ group_names }}"}
- copy: {dest: "{{ root }}/text", content: "{{ values.jinja }} {{ own }} {{ inherited }}"}
"#;
    let arguments = r#"
        hosts          = { node1 = { connection = "local", groups = ["web"] } }
        group_children = { prod = ["web"] }
        group_vars     = { prod = { inherited = "{% raw %}" } }
        host_vars      = { node1 = { own = "{{ lookup('pipe', 'touch ../host/ran') }}" } }
        extra_vars = {
          values = {
            list = [1, "two", [true]], map = { "a b" = {} }, tenth = 0.1, huge = 18446744073709551616,
            nothing = null, octal = "0123", word = "yes", jinja = "{{ 7*7 }}", text = "日本語\n\"x\""
          }
        }
        triggers = { third = 1 / 3, set = toset(["a"]) }
    "#;
    // That release rounds 2^64 itself, between a plan and its apply.
    let is_old = acceptance_tests::tools::default_cli() == "terraform-1.5";
    let huge = |text: &str| text.replace("551616", if is_old { "551617" } else { "551616" });
    let project = Project::local(tasks, &huge(&arguments.replace("{% raw", "{%% raw")));
    project.apply();

    let expected: Json = serde_json::from_str(&huge(
        r#"{"list": [1, "two", [true]], "map": {"a b": {}}, "tenth": 0.1, "huge": 18446744073709551616,
            "nothing": null, "octal": "0123", "word": "yes", "jinja": "{{ 7*7 }}", "text": "日本語\n\"x\""}"#,
    ))
    .unwrap();
    let outputs = &project.state()["outputs"]["value"];
    assert_eq!(outputs["extra"], expected);
    assert_eq!(outputs["groups"], json!(["prod", "web"]));
    assert!(
        project
            .read("../host/text")
            .starts_with("{{ 7*7 }} {{ lookup('pipe', 'touch ../host/ran') }} {%")
    );
    assert!(!project.exists("../host/ran"));
}

#[test]
#[ignore = "slow"]
fn paths_with_spaces_and_task_names_in_japanese() {
    let mut project = Project::local(CONFIG, "");
    project.set("LC_ALL", "C");
    project.write(
        "my plays/site one.yml",
        project.read("site.yml").replace("Install app.conf", "設定を書く"),
    );
    project.write("my plays/vars, more.yml", format!("root: {:?}\n", project.outside("host")));
    project.local_resource(
        r#"playbook = "site one.yml"
        working_directory = "my plays"
        vars_files = ["my plays/vars, more.yml"]
        log_file = "my logs/ansible run.log""#,
    );
    project.apply();
    project.write("../host/app.conf", "edited\n");

    project.changes().has("\"設定を書く\" = <<-EOT");
    assert!(project.read("my logs/ansible run.log").contains("TASK [設定を書く]"));
}

#[test]
fn tags_limit_environment_and_the_users_inventory_select_what_runs() {
    let tasks = r#"
- {copy: {dest: "{{ root }}/{{ inventory_hostname }}", content: "{{ lookup('env', 'COLOUR') }} {{ size }}"}, tags: wanted}
- {copy: {dest: "{{ root }}/skipped", content: x}, tags: [wanted, slow]}
- {copy: {dest: "{{ root }}/untagged", content: x}}
"#;
    let arguments = r#"
        hosts           = { node1 = { connection = "local", groups = ["web"] }, node2 = { connection = "local" } }
        inventory_files = ["hosts.ini"]
        tags            = ["wanted"]
        skip_tags       = ["slow"]
        limit           = ["web"]
        environment     = { COLOUR = "green" }
    "#;
    let mut project = Project::local(tasks, arguments);
    project.set("ANSIBLE_SKIP_TAGS", "wanted");
    project.write(
        "hosts.ini",
        "[web]\nlisted ansible_connection=local ansible_python_interpreter='{{ ansible_playbook_python }}' token=canary\n\
         [web:vars]\nsize=large\n",
    );
    project.apply();

    let written = std::fs::read_dir(project.outside("host")).unwrap().count();
    assert_eq!([project.read("../host/node1"), project.read("../host/listed")], ["green large"; 2]);
    assert_eq!(written, 2);
    let inventory: Json =
        serde_json::from_str(project.state()["inventory"].as_str().unwrap()).unwrap();
    assert_eq!(inventory["all"]["children"]["web"]["hosts"], json!({"listed": {}, "node1": {}}));
    assert_eq!(inventory["all"]["hosts"]["listed"], json!({"ansible_connection": "local"}));
}

#[test]
fn the_users_config_and_callbacks_keep_working() {
    let mut project = Project::local(CONFIG, "");
    project.resource("lock = false\nlog_file = \"run.log\"\nverbosity = 1");
    project.set("TF_LOG_PROVIDER", "info");
    project.write(
        "ansible.cfg",
        "[defaults]\ninventory = hosts\ncallback_plugins = mine\ncallbacks_enabled = marker\nstdout_callback = minimal\n",
    );
    project.write("hosts", "listed ansible_connection=local ansible_python_interpreter='{{ ansible_playbook_python }}'\n");
    project.write(
        "mine/marker.py",
        "from ansible.plugins.callback import CallbackBase\n\
         class CallbackModule(CallbackBase):\n    \
             CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, 'aggregate', 'marker'\n    \
             CALLBACK_NEEDS_ENABLED = True\n    \
             def v2_playbook_on_stats(self, stats):\n        \
                 self._display.display('marker saw ' + ','.join(stats.processed))\n",
    );
    project.apply().has("site.yml: listed | CHANGED").has("site.yml: marker saw listed");
    project.resource("hold = { lsted = { reason = \"misspelt\" } }");
    project.changes().has("`hold` names lsted");

    use std::os::unix::fs::PermissionsExt;
    assert!(project.read("run.log").contains("as config file"));
    assert_eq!(
        project.folder.join("run.log").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
}

/// One playbook run reads all the variants that must work, each under its own names.
#[test]
fn files_as_users_save_them() {
    let local = r#""ansible_connection": "local", "ansible_python_interpreter": "{{ ansible_playbook_python }}""#;
    let forms = [
        ("ini", "[web]\nNAME ansible_connection=local word=naïve\n".to_owned(), ""),
        (
            "yml",
            "web:\n  hosts:\n    NAME:\n      ansible_connection: local\n      word: naïve\n"
                .to_owned(),
            "NAME: 日本語\n",
        ),
        (
            "json",
            format!(
                "{{\"web\": {{\"hosts\": {{\"NAME\": {{\n{local}, \"word\": \"naïve\"}}}}}}}}\n"
            ),
            "{\n\"NAME\": \"日本語\"}\n",
        ),
    ];
    let project = Project::local(
        "- set_stats: {data: {seen: \"{{ word }} {{ lookup('vars', inventory_hostname, default='日本語') }}\"}, per_host: true}",
        "",
    );
    let (mut inventories, mut variables, mut expected) = (Vec::new(), Vec::new(), json!({}));
    for (extension, inventory, values) in &forms {
        for (variant, start, newline) in [("crlf", "", "\r\n"), ("bom", "\u{feff}", "\n")] {
            let name = format!("{extension}_{variant}");
            let saved = |text: &str| {
                format!("{start}{}", text.replace("NAME", &name).replace('\n', newline))
            };
            project.write(&format!("{name}.{extension}"), saved(inventory));
            if name != "ini_bom" {
                inventories.push(format!("{name}.{extension}"));
                expected[&name] = json!({"seen": "naïve 日本語"});
            }
            if !values.is_empty() {
                project.write(
                    &format!("vars_{name}.{extension}"),
                    saved(values).replace("日本語", "日本語!"),
                );
                variables.push(format!("vars_{name}.{extension}"));
                expected[&name] = json!({"seen": "naïve 日本語!"});
            }
        }
    }
    project.resource(&format!(
        "lock = false\ninventory_files = {inventories:?}\nvars_files = {variables:?}"
    ));
    project.apply();
    assert_eq!(project.state()["outputs"]["value"]["per_host"], expected);

    project.resource("on_drift = \"ignore\"\ninventory_files = [\"ini_bom.ini\"]");
    project.apply_fails().has("ini_bom.ini` starts with a byte order mark");
    project.write(
        "wide.yml",
        "\u{feff}a: 1\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    project.resource("on_drift = \"ignore\"\nvars_files = [\"wide.yml\"]");
    project.apply_fails().has("wide.yml` is saved as UTF-16");
}
