//! Takes the terminal, and gives it back as it was however `top` ends.

use std::io::{self, Stdout};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;

use anyhow::{Context, Result};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, DisableFocusChange, EnableFocusChange};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::{Frame, Terminal};

use super::Input;

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// ratatui's own drop panics if the terminal has been closed.
pub struct Tty(ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>);

impl Tty {
    /// From now on its keys and changes of size go to `inputs`.
    pub fn take(inputs: Sender<Input>) -> Result<Self> {
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report_panic(panic);
        }));
        let tty = Self(ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout()))?));
        IS_TAKEN.store(true, Ordering::SeqCst);
        terminal::enable_raw_mode().context("cannot take over the terminal")?;
        execute!(io::stdout(), EnterAlternateScreen, EnableFocusChange)?;
        std::thread::spawn(move || {
            while let Ok(event) = event::read() {
                let _ = inputs.send(Input::Terminal(event));
            }
            let _ = inputs.send(Input::Stop);
        });
        Ok(tty)
    }

    /// On any thread. The terminal has then been given back.
    pub fn has_panicked() -> bool {
        !IS_TAKEN.load(Ordering::SeqCst)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> Result<()> {
        self.0.draw(draw).map(drop).context("cannot draw in the terminal")
    }
}

impl Drop for Tty {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(io::stdout(), DisableFocusChange, LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}
