//! `playbook_content`, `roles`, a collection's playbook, `become` and `start_at_task`.

use acceptance_tests::{Lab, Project};

use crate::fast::{FULL, REPLAYED, logging};
use crate::{CONFIG, SITE};

fn inline(tasks: &str) -> String {
    format!(
        "playbook_content = <<YAML\n- hosts: all\n  gather_facts: false\n  tasks:\n{tasks}\nYAML\n"
    )
}

#[test]
fn inline_text_is_a_file_in_the_working_directory_and_errors_name_its_line() {
    let project = logging(Project::default());
    let configure = |task: &str| {
        project.local_resource(&format!("{}working_directory = \"ansible\"", inline(task)));
    };
    project.write("ansible/templates/note.j2", "{{ word }}\n");
    project.write("ansible/group_vars/all.yml", "word: one");
    let dest = project.outside("host/note");
    configure(&format!("  - template: {{src: note.j2, dest: {dest:?}}}"));
    project.set_up();
    assert_eq!(project.read("../host/note"), "one\n");
    assert_eq!(std::fs::read_dir(project.folder.join("ansible")).unwrap().count(), 2);
    project.no_changes().has(REPLAYED);
    project.write("../host/note", "by hand");
    assert_eq!(project.changes().refreshed()["status"], "drifted");
    project.write("../host/note", "one\n");
    project.write("ansible/templates/note.j2", "{{ word }}!\n");
    project.changes().has("note.j2");

    configure("  - {name: Stop, fail: {}}");
    project.apply_fails().has("<playbook_content>:4");
    configure("  - debug: {}\n  - debug: [");
    project.apply_fails().has("<playbook_content>:").lacks("tf-ansible");
}

#[test]
#[ignore = "slow"]
fn roles_run_in_order_and_an_edit_of_one_is_planned() {
    let project = logging(Project::local("", ""));
    project.write("roles/base/tasks/main.yml", "- set_fact: {app_env: from-base}");
    project.write("roles/app/tasks/main.yml", CONFIG);
    // This machine's facts change as other tests make networks, which would end the replay.
    project.write("ansible.cfg", "[defaults]\ngathering = explicit\n");
    let configure = |roles: &str| {
        project.local_resource(&format!("roles = {roles}"));
        project.write("main.tf", project.read("main.tf").replace("playbook = \"site.yml\"", ""));
    };
    configure(r#"["base", "app"]"#);
    project.set_up();
    assert!(project.read("../host/app.conf").contains("from-base"));
    project.no_changes().has(REPLAYED).lacks(FULL);
    project.write("roles/base/tasks/main.yml", "- set_fact: {app_env: other}");
    project.changes().has("roles/base/tasks/main.yml");

    configure(r#"["missing"]"#);
    project.apply_fails().has("missing").has("<roles>");
    project.local_resource("roles = [\"app\"]");
    project.run("validate").exits(1).has("`roles`");
}

#[test]
#[ignore = "slow"]
fn a_collections_playbook_runs_by_its_name() {
    let mut project = Project::local(CONFIG, "playbook = \"team.ops.site\"");
    let file = "collections/ansible_collections/team/ops/playbooks/site.yml";
    let playbook = project.read("site.yml").replace("{{ root }}", "{{ lookup('env', 'ROOT') }}");
    project.write(file, &playbook);
    project.write("ansible.cfg", "[defaults]\ncollections_path = collections\n");
    project.set("ROOT", project.outside("host").display());
    project.apply();
    project.write("../host/app.conf", "by hand");
    assert_eq!(project.changes().refreshed()["status"], "drifted");
    project.set_up();
    project.write(file, playbook + "    - debug: {}\n");
    project.changes().has("playbooks/site.yml");

    project.local_resource("playbook = \"team.ops.missing\"");
    project.apply_fails().has("team.ops.missing");
}

#[test]
#[ignore = "slow"]
fn become_is_the_default_of_each_play() {
    let Some(lab) = Lab::start(1) else { return };
    let playbook = SITE.replace("  become: true\n", "").replace("/etc/", "/home/guarded/");
    let arguments = "become = true\nbecome_user = \"guarded\"\nbecome_method = \"sudo\"";
    let project = logging(Project::new(&playbook, &(lab.arguments() + arguments)));
    // Without `setfacl`, this is how Ansible lets another user read a file.
    project.write("group_vars/all.yml", "ansible_shell_allow_world_readable_temp: true");
    project.apply();
    assert_eq!(lab.hosts[0].sh("stat -c %U /home/guarded/app.conf"), "guarded");
    lab.hosts[0].sh("echo >>/home/guarded/app.conf");
    project.changes();
}

#[test]
fn the_action_takes_inline_text_and_starts_at_a_task() {
    let mut project = Project::default();
    project.cli = "terraform".to_owned();
    let log = project.outside("host/log");
    let tasks = ["One", "Two", "Three"]
        .map(|name| format!("  - {{name: {name}, shell: echo {name} >>{}}}", log.display()));
    let invoke = |start: &str| {
        let arguments = format!(
            "{}start_at_task = {start:?}\nlock = false\nhosts = {{ node1 = {{ connection = \"local\" }} }}",
            inline(&tasks.join("\n"))
        );
        let action =
            format!("action \"ansible_playbook\" \"it\" {{\nconfig {{\n{arguments}\n}}\n}}");
        project.write("main.tf", action);
        project.run("apply -auto-approve -invoke=action.ansible_playbook.it")
    };
    invoke("Two").exits(0);
    invoke("Four").exits(1).has("Four");
    assert_eq!(project.read("../host/log"), "Two\nThree\n");
}
