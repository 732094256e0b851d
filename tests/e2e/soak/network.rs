//! A proxy on loopback that cuts and stalls connections, and repeats and reorders requests.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use fastrand::Rng;

use crate::support::Server;

#[derive(Clone, Copy)]
enum Fault {
    CutRequest,
    CutReply,
    Stall,
    /// Delivered now, and again after later ones.
    Repeat,
    /// Delivered only after later ones, when its sender has given up.
    Delay,
}

const FAULTS: [Fault; 5] =
    [Fault::CutRequest, Fault::CutReply, Fault::Stall, Fault::Repeat, Fault::Delay];

struct State {
    random: Rng,
    receiver: Option<String>,
    is_mended: bool,
    requests: usize,
    faults: usize,
    held: Vec<Vec<u8>>,
}

pub(super) struct Network {
    pub(super) url: String,
    state: Arc<Mutex<State>>,
}

impl Network {
    pub(super) fn start(random: Rng) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = State {
            random,
            receiver: None,
            is_mended: false,
            requests: 0,
            faults: 0,
            held: vec![],
        };
        let state = Arc::new(Mutex::new(state));
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let state = Arc::clone(&shared);
                thread::spawn(move || relay(&client, &state));
            }
        });
        Self { url, state }
    }

    pub(super) fn lead_to(&self, server: Option<&Server>) {
        self.state.lock().unwrap().receiver =
            server.map(|to| to.url("http").replace("http://", ""));
    }

    pub(super) fn has_tried_everything(&self) -> bool {
        self.state.lock().unwrap().faults >= 2 * FAULTS.len()
    }

    pub(super) fn mend(&self) {
        self.state.lock().unwrap().is_mended = true;
    }

    /// Returns how many requests came in all.
    pub(super) fn deliver_the_rest(&self) -> usize {
        let state = self.state.lock().unwrap();
        for request in state.held.iter().rev() {
            let reply = exchange(state.receiver.as_ref().unwrap(), request).unwrap();
            assert!(reply.starts_with(b"HTTP/1.1 200"), "{}", String::from_utf8_lossy(&reply));
        }
        state.requests
    }
}

impl State {
    /// The fault for the next request, if any, and an earlier request to follow it.
    fn draw(&mut self) -> (Option<Fault>, Option<Vec<u8>>) {
        self.requests += 1;
        if self.is_mended {
            return (None, None);
        }
        let fault = self.random.bool().then(|| FAULTS[self.faults % FAULTS.len()]);
        self.faults += usize::from(fault.is_some());
        let is_time = !self.held.is_empty() && self.random.u8(..6) == 0;
        (fault, is_time.then(|| self.held.swap_remove(self.random.usize(..self.held.len()))))
    }
}

fn relay(mut client: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let request = read_request(client)?;
    let Some(receiver) = state.lock().unwrap().receiver.clone() else { return Ok(()) };
    let (fault, earlier) = state.lock().unwrap().draw();
    if let Some(Fault::Repeat | Fault::Delay) = fault {
        state.lock().unwrap().held.push(request.clone());
    }
    match fault {
        None | Some(Fault::Repeat) => client.write_all(&exchange(&receiver, &request)?)?,
        Some(Fault::CutRequest) => {
            TcpStream::connect(&receiver)?.write_all(&request[..request.len() * 3 / 4])?;
        }
        Some(Fault::CutReply) => {
            let reply = exchange(&receiver, &request)?;
            client.write_all(&reply[..reply.len() / 2])?;
        }
        Some(Fault::Stall) => _ = client.read(&mut [0])?,
        Some(Fault::Delay) => {}
    }
    earlier.map_or(Ok(()), |request| exchange(&receiver, &request).map(drop))
}

/// One request, marked as the last on its connection.
fn read_request(client: &TcpStream) -> io::Result<Vec<u8>> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while client.read_line(&mut head)? > "\r\n".len() {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let length = length.or(head.starts_with("GET ").then_some(0));
    let mut body = vec![0; length.ok_or(io::ErrorKind::UnexpectedEof)?];
    client.read_exact(&mut body)?;
    Ok([head.trim_end().as_bytes(), b"\r\nconnection: close\r\n\r\n", &body].concat())
}

fn exchange(receiver: &str, request: &[u8]) -> io::Result<Vec<u8>> {
    let (mut connection, mut reply) = (TcpStream::connect(receiver)?, Vec::new());
    connection.write_all(request)?;
    connection.read_to_end(&mut reply)?;
    Ok(reply)
}
