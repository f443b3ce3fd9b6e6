//! Installing the provider: from a registry, or from a build.

use std::process::Command;

use acceptance_tests::process::{Running, wait_until};
use acceptance_tests::{Output, Project, tools};

use crate::CONFIG;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn drift_scenario(project: &Project) {
    project.set_up();
    project.no_changes();
    project.write("../host/app.conf", "by hand\n");
    project.changes().has("\"drifted\" -> \"in_sync\"").lacks("overrides");
}

#[test]
fn install_needs_no_configuration_on_either_cli() {
    for cli in [tools::default_cli(), "opentofu".to_owned()] {
        let mut project = Project::local(CONFIG, "");
        project.cli = cli;
        project.set("TF_CLI_CONFIG_FILE", "");
        Output::of(project.program(tools::provider()).arg("install"))
            .exits(0)
            .has(".terraform.d/plugins");
        project.run("init").exits(0);
        project.changes().has("ansible_run.app will be created");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn install_leaves_the_xdg_configuration_of_opentofu_in_force() {
    let mut project = Project::local(CONFIG, "");
    project.set("TF_CLI_CONFIG_FILE", "");
    project.set("XDG_CONFIG_HOME", project.outside("home/config").display());
    Output::of(project.program(tools::provider()).arg("install")).exits(0);
    assert!(!project.exists("../home/.terraform.d"));

    project.cli = "opentofu".to_owned();
    project.run("init").exits(0).has("Installed osdrift/ansible");
    project.write("../home/config/opentofu/broken.tfrc", "a = {{");
    project.run("version").has("broken.tfrc");

    project.cli = tools::PINNED_CLI.to_owned();
    project.run("init").exits(0).has("Installed osdrift/ansible");
}

#[test]
#[ignore = "slow"]
fn both_clis_verify_a_release_from_a_registry_and_refuse_a_tampered_one() {
    let release = Project::default();
    let machine = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    let platform = format!("{}_{machine}", std::env::consts::OS.replace("macos", "darwin"));
    let mut package = release.program("python3");
    package.arg(tools::repository().join("scripts/package.py")).arg("dist");
    Output::of(package.arg(format!("{platform}={}", tools::provider().display()))).exits(0);
    let mut assets: Vec<_> = std::fs::read_dir(release.folder.join("dist"))
        .unwrap()
        .map(|it| it.unwrap().file_name())
        .collect();
    assets.sort();
    let name = |suffix: &str| format!("terraform-provider-ansible_{VERSION}_{suffix}");
    let zip = format!("{platform}.zip");
    assert_eq!(
        assets,
        ["SHA256SUMS", "SHA256SUMS.sig", &zip, "manifest.json"]
            .map(|it| std::ffi::OsString::from(name(it)))
    );

    let certificate = "req -x509 -newkey rsa:2048 -nodes -days 1 -keyout key.pem -out cert.pem -subj /CN=localhost -addext subjectAltName=DNS:localhost";
    Output::of(Command::new("openssl").args(certificate.split(' ')).current_dir(&release.folder))
        .exits(0);
    let _registry = Running::start(
        release
            .program("python3")
            .arg(tools::repository().join("acceptance-tests/fixtures/registry.py")),
    );
    wait_until("the registry listens", 20, || release.exists("port"));
    let user = |cli: &str| {
        let mut project = Project::local(CONFIG, "");
        project.cli = cli.to_owned();
        project.write("../cli.tfrc", "");
        project.write(
            "versions.tf",
            project
                .read("versions.tf")
                .replace("osdrift", &format!("localhost:{}/osdrift", release.read("port"))),
        );
        project.set("SSL_CERT_FILE", release.folder.join("cert.pem").display());
        project
    };

    let clis = [tools::default_cli(), "opentofu".to_owned()];
    for project in clis.each_ref().map(|cli| user(cli)) {
        project.run("init").exits(0).has("signed, key ID");
        assert!(project.read(".terraform.lock.hcl").contains("zh:"));
        drift_scenario(&project);
    }

    // The registry vouches for the new zip, but the signed checksums do not.
    let path = release.folder.join("dist").join(name(&zip));
    std::fs::write(&path, [std::fs::read(&path).unwrap(), b"tampered".to_vec()].concat()).unwrap();
    for project in clis.each_ref().map(|cli| user(cli)) {
        project.run("init").exits(1).has("checksum");
    }
}
