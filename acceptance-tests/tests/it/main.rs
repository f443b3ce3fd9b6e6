//! One test program, so that it is linked once and builds the hosts' image once.

mod a_web_stack;
mod action;
mod adoption;
mod agreement;
mod built_inputs;
mod check_mode;
mod checkouts;
mod concurrency;
mod configuration;
mod coverage;
mod dependent_hosts;
mod docker;
mod drift;
mod edits;
mod errors;
mod examples;
mod execution_environment;
mod failures;
mod fast;
mod first_plans;
mod generated;
mod generated_patches;
mod generated_repairs;
mod guards;
mod hand_fixes;
mod handlers;
mod harmless_plans;
mod harness;
mod host_kinds;
mod identity;
mod ignored_drift;
mod inputs;
mod ledger;
mod logins;
mod manual;
mod needless_checks;
mod neighbours;
mod orphans;
mod outputs;
mod own_ansible;
mod patches;
mod pipeline;
mod policy;
mod readable;
mod reading;
mod released_schema;
mod released_state;
mod repairs;
mod replayed_answers;
mod reported_runs;
mod requirements;
mod runners;
mod same_everywhere;
mod secrets;
mod shipping;
mod short_plans;
mod streams;
mod task_repairs;
mod unmanaged;
mod untouched_hosts;
mod values;
mod watching;
mod what_runs;
mod will_run;
mod workers;

/// A task for [`acceptance_tests::Project::local`] that manages `../host/app.conf`.
const CONFIG: &str = r#"
- name: Install app.conf
  copy:
    dest: "{{ root }}/app.conf"
    content: "environment={{ app_env | default('production') }}\nmanaged_by=ansible\n"
"#;

/// A task that adds a line to `../host/runs` on every apply.
const COUNT: &str = r#"
- name: Count the run
  shell: echo {{ inventory_hostname }} >>{{ root }}/runs
"#;

/// A playbook that manages `/etc/app.conf` on containers.
const SITE: &str = r#"
- hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Install app.conf
      copy:
        dest: /etc/app.conf
        content: "environment={{ app_env | default('production') }}\nmanaged_by=ansible\n"
"#;

const HAND_EDIT: &str = "sed -i s/production/maintenance/ /etc/app.conf";

/// A port on loopback that nothing listens on.
fn closed_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
