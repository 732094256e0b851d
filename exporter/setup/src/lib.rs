//! Sets a machine up to report: for good through agents' [`settings`] and a background
//! [`service`], or for one program through [`run`].

pub mod bundle;
pub mod program;
pub mod run;
pub mod service;
pub mod settings;
pub mod shell;
