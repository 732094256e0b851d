//! A TCP relay on loopback that a test can cut or stall.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Open,
    /// Connections are closed.
    Cut,
    /// Connections stay, and what is sent on them vanishes.
    Stalled,
}

pub struct Relay {
    pub url: String,
    state: Arc<Mutex<(Link, Vec<TcpStream>)>>,
}

impl Relay {
    pub fn to(url: &str, link: Link) -> Self {
        let target = url.trim_start_matches("http://").to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new((link, Vec::new())));
        let shared = Arc::downgrade(&state);
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Some(state) = shared.upgrade() else { return };
                let (link, streams) = &mut *state.lock().unwrap();
                let far = (*link != Link::Cut).then(|| TcpStream::connect(&target).ok());
                let Some(far) = far.flatten() else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let state = Arc::clone(&state);
                    std::thread::spawn(move || {
                        pass_on(from, to, || state.lock().unwrap().0 == Link::Open);
                    });
                }
                streams.push(near);
            }
        });
        Self { url, state }
    }

    /// Stalling keeps the connections that there are. Any other change closes them.
    pub fn set(&self, link: Link) {
        let mut state = self.state.lock().unwrap();
        state.0 = link;
        if link != Link::Stalled {
            state.1.drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
        }
    }
}

fn pass_on(mut from: TcpStream, mut to: TcpStream, is_open: impl Fn() -> bool) {
    let mut buffer = [0; 16 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if is_open() && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}
