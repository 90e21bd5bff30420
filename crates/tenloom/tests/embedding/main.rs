//! The runtime as a long-lived program uses it.

mod budget;
mod fixtures;
mod foreign;
mod slots;
mod submissions;
mod timeline;
mod views;
