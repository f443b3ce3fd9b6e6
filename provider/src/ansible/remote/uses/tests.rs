use std::fs;

use serde_json::json;

use super::*;
use crate::model::config::RunArguments;
use crate::model::inputs::ProjectFiles;

const PLAYBOOK: &str = r#"
- import_playbook: plays/more.yml
- hosts: all
  vars_files: [[absent.yml, settings.yml]]
  roles: [{role: ../shared/web}]
  tasks:
    - copy: src=.env dest=.vault_pass
    - copy: {src: "{{ item.from }}", dest: "{{ item.to }}"}
      loop: [{from: a.conf, to: main.tf}]
    - copy: {src: id_rsa, dest: /x, remote_src: true}
    - copy: {src: "{{ anything }}", dest: /x}
    - copy: {src: "{{ playbook_dir }}/{{ anything }}", dest: /x}
    - copy: {src: "{{ from_terraform }}", dest: /x}
    - ansible.builtin.template: {src: "conf/{{ stage }}.j2", dest: /x}
    - user: {name: keys}
    - shell: cat id_rsa {{ playbook_dir }}
    - shell: sh tools/build.sh
      delegate_to: localhost
    - debug: {msg: "{{ query('fileglob', '../keys/*.pub') }} {{ lookup('ini', 'a file=b.ini') }}"}
    - include_vars: "{{ item }}"
      with_first_found: [{files: ["os-{{ family }}.yml", none.yml], paths: [systems]}]
    - block: [{include_tasks: "{{ next }}", vars: {next: steps.yml}}]
    - synchronize: {src: "{{ playbook_dir }}/site/", dest: /x}
"#;

#[test]
fn a_playbook_uses_its_usual_folders_and_what_it_names_and_nothing_else() {
    let root = tempfile::tempdir().unwrap();
    let root = &root.path().canonicalize().unwrap();
    let work = root.join("work [1]");
    let used = [
        ("site.yml", PLAYBOOK),
        ("ansible.cfg", "[defaults]\nroles_path = .\nlog_path = log\nssh_args = -F ssh.cfg\n"),
        ("ssh.cfg", ""),
        ("plays/more.yml", "- {hosts: all, roles: [db]}"),
        ("plays/group_vars/all.yml", "ansible_ssh_private_key_file: login/key"),
        ("login/key", ""),
        ("db/tasks/main.yml", "- script: ../../migrate.sh --all"),
        ("migrate.sh", ""),
        ("settings.yml", "stage: prod\nsecret: !vault |\n  text"),
        ("../shared/web/tasks/main.yml", "- copy: {src: '{{ role_path }}/../ca.pem'}"),
        ("../shared/ca.pem", ""),
        ("files/.env", ""),
        ("a.conf", ""),
        ("given.txt", ""),
        ("conf/prod.j2", "{% include 'part' ignore missing %}{{ lookup('file', 'motd') }}"),
        ("conf/part", ""),
        ("motd", ""),
        ("tools/build.sh", "#!/bin/sh\n# not main.tf\n. $(dirname $0)/lib.sh"),
        ("tools/lib.sh", ""),
        ("../keys/ann.pub", ""),
        ("b.ini", ""),
        ("systems/os-Debian.yml", ""),
        ("steps.yml", "- {unarchive: {src: app.tgz}, tags: a, tags: b}"),
        ("app.tgz", ""),
        ("site/index.html", ""),
    ];
    let unused = ".env .vault_pass main.tf id_rsa log keys/a state.tgz conf/test.j2 ../keys/ann \
                  tools/other.sh systems/notes.yml";
    let unused = unused.split(' ').map(|name| (name, ""));
    for (name, content) in used.into_iter().chain(unused.clone()) {
        fs::create_dir_all(work.join(name).parent().unwrap()).unwrap();
        fs::write(work.join(name), content).unwrap();
    }
    let project = Project {
        files: ProjectFiles {
            terraform_folder: work.clone(),
            working_folder: work.clone(),
            playbook: work.join("site.yml"),
            ..Default::default()
        },
        arguments: RunArguments {
            extra_vars: json!({"from_terraform": "given.txt"}).as_object().unwrap().clone(),
            ..Default::default()
        },
        earlier_inputs: Default::default(),
    };

    let uses = Uses::of_project(&project, &[work.join("ansible.cfg")], std::slice::from_ref(&work));
    let is_used = |name: &&str| {
        let mut paths = uses.paths.iter().filter(|(_, extent)| *extent != Extent::Folder);
        paths.any(|(path, _)| holds(path, &work.join(name)))
    };
    let missed = used.iter().map(|(name, _)| *name).filter(|name| !is_used(name));
    // The job itself adds the configuration.
    assert_eq!(missed.collect_vec(), ["ansible.cfg"]);
    assert_eq!(unused.map(|(name, _)| name).filter(is_used).collect_vec(), [""; 0]);
    assert!(uses.paths.contains(&(work.join("site"), Extent::KeepingLinks)));
}
