//! nginx with one worker, as the backend and as the proxy to beat, and wrk to drive them.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use e2e::{Daemon, eventually, installed};
use tempfile::TempDir;

use crate::POD_ADDRESS;

pub const BACKEND_PORT: u16 = 8080;
pub const HTTP_PORT: u16 = 8081;
pub const TCP_PORT: u16 = 8082;
pub const BODY: &str = "hello";
/// The proxy has the first core to itself. The backend and wrk share the second.
pub const PROXY_CORE: &str = "0";
const LOAD_CORE: &str = "1";

pub struct Nginx {
    pub process: Daemon,
    _folder: TempDir,
}

impl Nginx {
    pub async fn backend() -> Result<Self> {
        let server = format!("server {{ listen {BACKEND_PORT} backlog=4096; return 200 {BODY}; }}");
        Self::start(LOAD_CORE, BACKEND_PORT, &server, "").await
    }

    pub async fn proxy() -> Result<Self> {
        let http = format!(
            "upstream pod {{ server {POD_ADDRESS}:{BACKEND_PORT}; keepalive 128; keepalive_requests 100000000; }}
             server {{ listen {HTTP_PORT}; location / {{
                 proxy_pass http://pod; proxy_http_version 1.1; proxy_set_header Connection '';
             }} }}"
        );
        let stream =
            format!("server {{ listen {TCP_PORT}; proxy_pass {POD_ADDRESS}:{BACKEND_PORT}; }}");
        Self::start(PROXY_CORE, HTTP_PORT, &http, &stream).await
    }

    async fn start(core: &str, port: u16, http: &str, stream: &str) -> Result<Self> {
        let program = installed("nginx").context("nginx is not on PATH")?;
        let folder = tempfile::tempdir()?;
        let module = program.with_file_name("../lib/nginx/modules/ngx_stream_module.so");
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path .;"));
        let config = format!(
            "load_module {}; daemon off; master_process off; user root; pid pid; error_log stderr;
             events {{ worker_connections 16384; }}
             http {{ access_log off; keepalive_requests 100000000; {} {http} }}
             stream {{ {stream} }}",
            module.display(),
            temporary.concat(),
        );
        std::fs::write(folder.path().join("nginx.conf"), config)?;
        let mut command = Command::new("taskset");
        command
            .args([
                "-c",
                core,
                "nginx",
                "-c",
                "nginx.conf",
                "-e",
                "stderr",
                "-p",
            ])
            .arg(folder.path());
        let process = Daemon::start(&mut command)?;
        let answers = eventually("nginx answers", async || {
            e2e::fetch(&format!("http://{POD_ADDRESS}:{port}/")).await
        });
        answers.await.with_context(|| process.log_tail())?;
        Ok(Self {
            process,
            _folder: folder,
        })
    }
}

pub struct Load {
    pub requests: f64,
    pub p99_ms: f64,
}

/// Five seconds of requests over 64 connections, each of which pauses for `pause_ms` after an answer.
pub async fn wrk(address: &str, pause_ms: u32) -> Result<Load> {
    const REPORT: &str = "function done(all, latency) local e = all.errors
        print(all.requests, latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout) end";
    let pause = if pause_ms > 0 {
        format!(
            "function delay() return math.random(0, {}) end",
            2 * pause_ms
        )
    } else {
        String::new()
    };
    let script = tempfile::NamedTempFile::new()?;
    std::fs::write(script.path(), format!("{REPORT}\n{pause}"))?;
    let mut command = tokio::process::Command::new("taskset");
    command.args([
        "-c",
        LOAD_CORE,
        "wrk",
        "--threads=1",
        "--connections=64",
        "--duration=5s",
        "--script",
    ]);
    let output = e2e::run(
        command.arg(script.path()).arg(format!("http://{address}/")),
        "",
    )
    .await?;
    let numbers = output
        .lines()
        .last()
        .unwrap_or_default()
        .split_whitespace()
        .map(str::parse::<f64>);
    let [requests, p99, errors] = numbers.collect::<Result<Vec<_>, _>>()?[..] else {
        anyhow::bail!("wrk said {output}")
    };
    ensure!(errors == 0.0, "some requests to {address} failed: {output}");
    Ok(Load {
        requests,
        p99_ms: p99 / 1000.0,
    })
}
