mod listener;
pub mod tls;

pub use listener::{accept, bind, listen};
