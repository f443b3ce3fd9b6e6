//! A host that is held, dead or left out changes nothing for the others.

use acceptance_tests::Project;
use serde_json::json;

/// The balancer lists the app hosts by a fact of theirs, through a variable that is a template.
const STACK: &str = r#"
- hosts: app
  gather_facts: false
  serial: 1
  tasks:
    - name: Install app.conf
      copy: {dest: "{{ root }}/{{ inventory_hostname }}.conf", content: "port=80\n"}
    - name: Mark the host
      file: {path: "{{ root }}/{{ inventory_hostname }}.mark", state: directory}
      check_mode: false
      when: inventory_hostname == 'app1'
    - set_fact: {app_address: "{{ inventory_hostname }}.internal"}
- hosts: lb
  gather_facts: false
  tasks:
    - name: List the members
      copy:
        dest: "{{ root }}/members"
        content: "{% for it in groups.app if hostvars[it].app_address is defined %}{{ hostvars[it].backend }} {% endfor %}"
"#;

const MEMBERS: &str = "app1.internal:80 app2.internal:80 ";

const HOLD: &str = "hold = { app1 = { reason = \"incident\" } }";

/// A host is dead while `../host/NAME.dead` exists: it is then at a closed port.
fn stack(playbook: &str, arguments: &str) -> Project {
    let project = Project::default();
    project.write("site.yml", playbook);
    let port = crate::closed_port();
    project.write(
        "group_vars/all/stack.yml",
        format!(
            "backend: '{{{{ app_address }}}}:80'\nansible_host: 127.0.0.1\nansible_port: {port}\n\
             ansible_python_interpreter: '{{{{ ansible_playbook_python }}}}'\nansible_connection: \
             \"{{{{ 'ssh' if (root ~ '/' ~ inventory_hostname ~ '.dead') is exists else 'local' }}}}\"\n"
        ),
    );
    configure(&project, "[1, 2]", arguments);
    project.set_up();
    project
}

fn configure(project: &Project, numbers: &str, arguments: &str) {
    project.local_resource(&format!(
        "hosts = merge({{ lb = {{}} }}, {{ for n in {numbers} : \"app${{n}}\" => {{ groups = [\"app\"] }} }})
         timeouts = {{ connect = \"0s\" }}
         {arguments}"
    ));
}

fn edit(project: &Project, host: &str) {
    project.write(&format!("../host/{host}.conf"), "by hand\n");
}

#[test]
fn a_held_or_clean_host_stays_in_the_balancer_and_new_hosts_are_announced() {
    let project = stack(STACK, "");
    configure(&project, "[1, 2]", HOLD);
    edit(&project, "app1");
    edit(&project, "app2");
    project.changes().has("app1 is held").lacks("leaves out");
    std::fs::remove_dir(project.outside("host/app1.mark")).unwrap();
    let of_app1 = project.state()["last_run"]["hosts"]["app1"].clone();
    let applied = project.run("apply ../saved.plan").exits(0);
    applied.has("site.yml repaired app2").has("It left out app1.");
    assert!(!project.exists("../host/app1.mark"));
    std::fs::create_dir(project.outside("host/app1.mark")).unwrap();
    assert_eq!(project.read("../host/members"), MEMBERS);
    assert_eq!(project.read("../host/app1.conf"), "by hand\n");
    assert_eq!(project.state()["last_run"]["hosts"]["app1"], of_app1);

    // Now it is the balancer that is repaired, and the clean app2 that is left out.
    configure(&project, "[1, 2]", &format!("{HOLD}\nremediate = \"drifted\""));
    project.write("../host/members", "");
    project.set_up().has("site.yml repaired lb");
    assert_eq!(project.read("../host/members"), MEMBERS);

    configure(&project, "[1, 3]", "");
    project
        .changes()
        .has("lb depends on app3 (new).")
        .has("lb depends on app2 (removed).")
        .has("it depends on app3");
}

#[test]
fn a_dead_host_makes_the_balancer_unknown_and_leaves_it_alone() {
    let project = stack(STACK, "on_unreachable = \"warn\"\nremediate = \"all\"");
    project.write("../host/app1.dead", "");
    edit(&project, "app2");
    let mut plan = project.changes();
    plan.has("lb: it depends on app1: \"List the members\" reads `app_address` there")
        .has("site.yml leaves out lb");
    assert_eq!(plan.refreshed()["drifted_hosts"], json!(["app2"]));
    project.run("apply ../saved.plan").exits(0).has("site.yml repaired app2");
    assert_eq!(project.read("../host/members"), MEMBERS);

    // With the default policy the apply tries all three, and must not drop app1 either.
    project.write("site.yml", STACK.replace("  serial: 1\n", ""));
    configure(&project, "[1, 2]", "");
    let failed = project.run("apply -auto-approve -refresh=false").exits(1);
    failed.has("This task needs `app_address` of app1, which has dropped out of this run.");
    assert_eq!(project.read("../host/members"), MEMBERS);
}

#[test]
#[ignore = "slow"]
fn a_host_that_needs_a_real_run_of_a_held_one_or_would_change_it_is_left_out() {
    let playbook = r#"
- hosts: all
  gather_facts: false
  tasks:
    - {name: Make a token, command: echo token, register: made, when: inventory_hostname == 'app1'}
    - name: Install the token
      copy: {dest: "{{ root }}/lb.conf", content: "{{ hostvars.app1.made.stdout }}"}
      when: inventory_hostname == 'lb'
    - name: Register with app1
      shell: echo {{ inventory_hostname }} >>{{ root }}/registered
      delegate_to: app1
      when: inventory_hostname == 'app2'
"#;
    let project = stack(playbook, "");
    configure(&project, "[1, 2]", &format!("{HOLD}\ntriggers = 1"));
    project
        .apply()
        .has("site.yml leaves out app2 and lb")
        .has("app2: it depends on app1: \"Register with app1\" delegates a change there")
        .has("lb: it depends on app1: \"Install the token\" reads `made` there, which takes a real run");
    assert_eq!(project.read("../host/lb.conf"), "token");
    assert_eq!(project.read("../host/registered"), "app2\n");

    // All three have missed the change of `triggers`.
    configure(&project, "[1, 2]", "triggers = 1");
    project.set_up().lacks("leaves out");
    assert_eq!(project.read("../host/registered"), "app2\napp2\n");
}
