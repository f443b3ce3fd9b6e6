//! A small HTTP server on loopback, for the downloads and health checks of playbooks.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

/// Starts a server that lasts as long as the process, and returns its URL. `answer` gets the lines
/// of a request's head, and gives the status, as in `200 OK`, and the body.
pub fn serve(answer: impl Fn(&[String]) -> (&'static str, Vec<u8>) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            if request.is_empty() {
                continue;
            }
            let (status, body) = answer(&request);
            let length = body.len();
            let head = format!(
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
            );
            // A client may hang up before it has the whole body.
            let _ = client.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    url
}
