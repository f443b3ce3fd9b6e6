//! The tutorial and the recipes are followed as they are written. `reader` has the rules.
//!
//! To try an installed provider, give its path in `PROVIDER`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use acceptance_tests::reader::{Reader, Step, guide, is_shown_by, steps};
use acceptance_tests::{HOST_IMAGE, Host, Lab, http, tools, variant_image};

const TERRAFORM_TEST: &str = "Test a playbook with `terraform test`";
const HEALTH_CHECK: &str = "Show a failing health check in the plan";
const CLOUD_INIT: &str = "Wait for cloud-init";
const REBOOT: &str = "Reboot a host";
const UPGRADE: &str = "Try an OS upgrade before the old machine goes";
const AUDIT: &str = "Audit a baked image";
const TERRAGRUNT: &str = "Use Terragrunt";

#[test]
#[ignore = "slow"]
fn the_tutorial() {
    Reader::on_this_machine().follow(&guide("tutorial"));
}

#[test]
fn every_recipe_has_a_test() {
    let page = guide("recipes");
    let headings: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("## ")).collect();
    assert_eq!(
        headings,
        [TERRAFORM_TEST, HEALTH_CHECK, CLOUD_INIT, REBOOT, UPGRADE, AUDIT, TERRAGRUNT]
    );
}

#[test]
#[ignore = "slow"]
fn terraform_test_finds_a_task_that_never_settles() {
    Reader::on_this_machine().follow(&recipe(TERRAFORM_TEST));
}

#[test]
#[ignore = "slow"]
fn a_failing_health_check_is_drift() {
    let status = Arc::new(AtomicU16::new(200));
    let mut reader = Reader::on_this_machine();
    reader.project.set("TF_VAR_health_url", serve(Arc::clone(&status)));
    let recipe = recipe(HEALTH_CHECK);
    let (while_healthy, after_failure) = split(&recipe, "Later, the service");
    reader.follow(while_healthy);
    status.store(503, Ordering::Relaxed);
    reader.follow(after_failure);
}

/// The folder appears only once something waits for it, so a playbook that does not wait fails.
const CLOUD_INIT_STAND_IN: &str = r#"
[ "$*" = "status --wait" ] || exit 1
[ -d /srv/app ] || { sleep 2; mkdir /srv/app; }
echo "status: done"
exit 2
"#;

#[test]
#[ignore = "slow"]
fn the_playbook_waits_for_cloud_init() {
    let Some(lab) = Lab::start(1) else { return };
    let host = &lab.hosts[0];
    install_script(host, "/usr/bin/cloud-init", CLOUD_INIT_STAND_IN);
    reader_of(&lab, host).follow(&recipe(CLOUD_INIT));
    assert_eq!(host.sh("cat /srv/app/app.conf"), "workers=4");
}

/// Ends the container's first process, after which Docker starts the container again.
const SHUTDOWN_STAND_IN: &str = r#"
echo "$1" >>/var/log/shutdowns
(sleep 1; kill 1) >/dev/null 2>&1 &
"#;

/// Ansible waits for a new boot id, but a container has that of the machine that it runs on. This
/// `cat` gives the time at which the container started in its place.
const CAT_WITH_OWN_BOOT_ID: &str = r#"
[ "$*" != /proc/sys/kernel/random/boot_id ] || exec cut -d" " -f22 /proc/1/stat
exec /bin/cat "$@"
"#;

/// Only the lab's container accepts the lab's key, and its `shutdown` is a script. The reader also
/// refuses a page that could send a task to this machine.
#[test]
#[ignore = "slow"]
fn an_apply_reboots_its_host_and_a_plan_does_not() {
    let Some(lab) = Lab::start(0) else { return };
    // A real reboot empties `/tmp`, and so takes the apply's lock with it.
    let host = lab.launch("web1", &["--restart=on-failure", "--tmpfs=/tmp:exec,mode=1777"]);
    host.wait_for_sshd();
    host.sh("mkdir -p /etc/modprobe.d");
    install_script(&host, "/sbin/shutdown", SHUTDOWN_STAND_IN);
    install_script(&host, "/usr/local/bin/cat", CAT_WITH_OWN_BOOT_ID);

    let mut reader = reader_of(&lab, &host);
    let recipe = recipe(REBOOT);
    let (first_apply, after_edit) = split(&recipe, "A plan never reboots");
    reader.follow(first_apply);
    assert_eq!(Lab::docker(&["inspect", "-f", "{{.RestartCount}}", &host.container]), "1");
    host.sh("sed -i s/65536/1024/ /etc/modprobe.d/app.conf");
    reader.follow(after_edit);
    assert_eq!(host.sh("cat /var/log/shutdowns"), "-r");
}

#[test]
#[ignore = "slow"]
fn the_old_machine_stays_until_the_playbook_passes_on_the_new_one() {
    let Some(lab) = Lab::start(0) else { return };
    let [old, new] = [HOST_IMAGE, &variant_image("upgraded")].map(image_id);
    let public_key = std::fs::read_to_string(lab.key_file().with_extension("pub")).unwrap();
    let mut reader = Reader::on_containers(&lab);
    reader.install_docker_provider();
    reader.project.set("OLD_IMAGE", &old);
    reader.project.set("NEW_IMAGE", &new);
    // The containers' names start with the network's, so the lab removes them.
    reader.project.set("TF_VAR_network", &lab.name);
    reader.project.set("TF_VAR_public_key", public_key.trim());
    let running_images = || {
        let containers = Lab::docker(&["ps", "-q", "--filter", &format!("name={}", lab.name)]);
        let image_of = |container| Lab::docker(&["inspect", "-f", "{{.Image}}", container]);
        containers.lines().map(image_of).collect::<Vec<_>>()
    };

    let recipe = recipe(UPGRADE);
    let (failed_upgrade, mended_upgrade) = split(&recipe, "The old machine is still running");
    reader.follow(failed_upgrade);
    assert_eq!(running_images(), [&*new, &*old]);
    // The page also says that the old machine outlasts a second failure.
    reader.follow(
        "```console\n$ terraform apply -auto-approve -var image=\"$NEW_IMAGE\"\n...\n\
         $ echo $?\n1\n```",
    );
    assert_eq!(running_images(), [&*new, &*old]);
    reader.follow(mended_upgrade);
    assert_eq!(running_images(), [&*new]);
}

#[test]
#[ignore = "slow"]
fn an_audit_fails_the_plan_and_leaves_the_machine_as_it_was() {
    let Some(lab) = Lab::start(1) else { return };
    let host = &lab.hosts[0];
    let mut reader = reader_of(&lab, host);
    let recipe = recipe(AUDIT);
    let (flawed_image, mended_image) = split(&recipe, "With a machine from a mended image");
    let config = host.sh("cat /etc/ssh/sshd_config");
    reader.follow(flawed_image);
    assert_eq!(host.sh("cat /etc/ssh/sshd_config"), config);
    host.sh("sed -i 's/^#PermitRootLogin .*/PermitRootLogin no/' /etc/ssh/sshd_config");
    reader.follow(mended_image);
}

#[test]
#[ignore = "slow"]
fn terragrunt_plans_nothing_in_a_new_cache_and_reports_drift() {
    let mut reader = Reader::on_this_machine();
    reader.add_program(&tools::folder("terragrunt").join("bin/terragrunt"));
    // Terragrunt would prefer an OpenTofu that this machine happens to have.
    reader.project.set("TG_TF_PATH", "terraform");
    reader.follow(&recipe(TERRAGRUNT));
}

#[test]
fn a_page_is_read_as_files_and_commands() {
    let page = "Save `this` as `a/b.yml`:\n\n```yaml\nkey: 1\n```\n\n\
                ````console\n$ true\n$ cat notes\n```\ntext\n````\n";
    let run = |command: &str, shown: &str| Step::Run {
        command: command.to_owned(),
        shown: shown.to_owned(),
    };
    let save = Step::Save { name: "a/b.yml".to_owned(), content: "key: 1\n".to_owned() };
    assert_eq!(steps(page), [save, run("true", ""), run("cat notes", "```\ntext")]);
}

#[test]
fn shown_output_may_differ_only_by_elisions_and_unstable_text() {
    let printed = "\none\n  two\nthree [id=0123456789abcdef]\n";
    for shown in ["...", "one\n...", "one\n...\n  two\n...", "...\nthree [id=fedcba9876543210]"] {
        assert!(is_shown_by(printed, shown), "{shown}");
    }
    for shown in ["", "one", "...\ntwo\n...", "...\n  two\n...\none", "one\nthree\n..."] {
        assert!(!is_shown_by(printed, shown), "{shown}");
    }
}

#[test]
#[should_panic(expected = "`become` is not safe")]
fn a_page_for_this_machine_may_not_use_root() {
    Reader::on_this_machine().follow("Save `site.yml`:\n```yaml\nbecome: true\n```");
}

/// Returns the page's introduction, which every recipe starts from, and then the recipe.
fn recipe(heading: &str) -> String {
    let page = guide("recipes");
    let mut sections = page.split("\n## ");
    let introduction = sections.next().unwrap();
    let own = sections.find(|section| section.starts_with(heading)).unwrap();
    format!("{introduction}\n{own}")
}

/// Splits a recipe at the words where something happens that is not the reader's doing.
#[track_caller]
fn split<'a>(recipe: &'a str, words: &str) -> (&'a str, &'a str) {
    recipe.split_once(words).unwrap_or_else(|| panic!("the recipe no longer says `{words}`"))
}

fn reader_of(lab: &Lab, host: &Host) -> Reader {
    let mut reader = Reader::on_containers(lab);
    reader.project.set("TF_VAR_address", &host.address);
    reader
}

fn install_script(host: &Host, path: &str, script: &str) {
    host.sh(&format!("printf %s '#!/bin/sh{script}' >{path}; chmod 755 {path}"));
}

/// The Docker provider would replace a container in every plan if it were given the image's name.
fn image_id(name: &str) -> String {
    Lab::docker(&["image", "inspect", "-f", "{{.Id}}", name])
}

/// Answers each request on loopback with the current `status`, and returns the URL.
fn serve(status: Arc<AtomicU16>) -> String {
    let answer = move |_: &[String]| match status.load(Ordering::Relaxed) {
        200 => ("200 OK", Vec::new()),
        _ => ("503 Service Unavailable", Vec::new()),
    };
    http::serve(answer) + "/health"
}
