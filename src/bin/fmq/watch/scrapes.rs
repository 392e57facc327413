//! As much HTTP as Prometheus needs: one `GET` on each connection, bounded in size, in time and in number.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use fmq::error::Result;
use fmq::os::Deadline;

const WORKERS: usize = 16;
const CLIENT_TIME: Duration = Duration::from_secs(5);
const LONGEST_REQUEST: usize = 16 << 10;
/// After a failure to accept, as for want of descriptors.
const REST: Duration = Duration::from_millis(100);

/// Serves until the process ends.
pub fn serve(listener: &TcpListener, scrape: &(impl Fn() -> Result<String> + Sync)) {
    let work = || {
        for client in listener.incoming() {
            match client {
                // A client that fails harms only itself.
                Ok(client) => drop(answer(client, scrape)),
                Err(_) => std::thread::sleep(REST),
            }
        }
    };
    std::thread::scope(|scope| (0..WORKERS).for_each(|_| drop(scope.spawn(work))));
}

fn answer(mut client: TcpStream, scrape: impl Fn() -> Result<String>) -> io::Result<()> {
    let (status, body) = match read_path(&mut client)?.as_deref() {
        Some("/metrics") => match scrape() {
            Ok(metrics) => ("200 OK", metrics),
            Err(cause) => ("500 Internal Server Error", format!("{cause}\n")),
        },
        Some(_) => ("404 Not Found", "the metrics are at /metrics\n".into()),
        None => ("400 Bad Request", "only GET /metrics is served\n".into()),
    };
    let head = "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\nConnection: close";
    let response = format!("HTTP/1.1 {status}\r\n{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    let (mut rest, deadline) = (response.as_bytes(), Deadline::after(CLIENT_TIME));
    while !rest.is_empty() {
        // A timeout of zero is an error, which ends this.
        client.set_write_timeout(deadline.remaining())?;
        rest = &rest[client.write(rest)?..];
    }
    Ok(())
}

/// `None` for anything but a `GET`.
fn read_path(client: &mut TcpStream) -> io::Result<Option<String>> {
    let (mut bytes, mut filled, deadline) = ([0; LONGEST_REQUEST], 0, Deadline::after(CLIENT_TIME));
    loop {
        client.set_read_timeout(deadline.remaining())?;
        let count = client.read(&mut bytes[filled..])?;
        filled += count;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..filled]) {
            Ok(httparse::Status::Partial) if count > 0 => {}
            Ok(httparse::Status::Complete(_)) if request.method == Some("GET") => {
                return Ok(request.path.and_then(|path| path.split('?').next()).map(String::from));
            }
            _ => return Ok(None),
        }
    }
}
