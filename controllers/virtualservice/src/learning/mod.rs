//! Learning what callers call. Every replica receives access logs, leader or not.
//!
//! | File | Holds |
//! |---|---|
//! | `server` | The gRPC server, and the check of a stream's pod |
//! | `quota`, `framing` | The limits for each address, and gRPC's framing |
//! | `als`, `otlp` | The decoders of Envoy's and OpenTelemetry's messages |
//! | `buffer` | The calls that wait to be written to CallRecords |
//! | `seed` | The query for earlier calls, which the leader sends to Prometheus |

mod als;
mod buffer;
mod framing;
mod otlp;
mod quota;
pub mod seed;
mod server;

pub use buffer::CallBuffer;
pub use server::serve;
