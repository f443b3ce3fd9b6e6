//! The packages that `ansible_version` installs, served from this machine.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::tools;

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
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let log = requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let Some(target) = head.first().and_then(|it| it.split(' ').nth(1)) else {
                    continue;
                };
                log.lock().unwrap().push(target.to_owned());
                let path = &target[target.find("conda-forge/").unwrap()..];
                let mut body = std::fs::read(tools::folder("mirror").join(path)).unwrap();
                alter(&mut body);
                let length = body.len();
                let head = format!(
                    "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
                );
                // The client hangs up on the rest once one file is wrong.
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        Server { address, requests }
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}
