//! The packages that `ansible_version` installs, served from this machine.

use std::sync::{Arc, Mutex};

use crate::{http, tools};

/// The release that `scripts/install_tools.py` has mirrored.
pub const RELEASE: &str = "2.19";

/// With these, conda's and pip's packages come straight from the folder.
pub fn variables() -> [(&'static str, String); 3] {
    let folder = tools::folder("mirror").display().to_string();
    [
        ("CONDA_CHANNEL_ALIAS", format!("file://{folder}")),
        ("PIP_FIND_LINKS", format!("{folder}/wheels")),
        ("PIP_NO_INDEX", "1".to_owned()),
    ]
}

/// An HTTP server on loopback for the folder. It also answers as a proxy would.
pub struct Server {
    pub address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `alter` may change a file on its way.
    pub fn start(alter: fn(&mut Vec<u8>)) -> Server {
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let log = requests.clone();
        let address = http::serve(move |request| {
            let target = request[0].split(' ').nth(1).unwrap();
            log.lock().unwrap().push(target.to_owned());
            let path = &target[target.find("conda-forge/").unwrap()..];
            let mut body = std::fs::read(tools::folder("mirror").join(path)).unwrap();
            alter(&mut body);
            ("200 OK", body)
        });
        Server { address, requests }
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}
