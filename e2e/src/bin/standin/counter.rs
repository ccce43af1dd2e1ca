//! The middle tier of an application: an HTTP server that counts its visits in Redis.

use std::net::Ipv6Addr;

use anyhow::{Context, Result};
use axum::{Router, http::StatusCode};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

/// Serves on port 8080, and answers 502 while it cannot reach `redis`.
pub async fn run(redis: String) -> Result<()> {
    let answer = async move || match count_visit(&redis).await {
        Ok(visit) => (StatusCode::OK, format!("visit {visit}\n")),
        Err(error) => (StatusCode::BAD_GATEWAY, format!("{error:#}\n")),
    };
    let listener = TcpListener::bind((Ipv6Addr::UNSPECIFIED, 8080)).await?;
    Ok(axum::serve(listener, Router::new().fallback(answer)).await?)
}

async fn count_visit(redis: &str) -> Result<u64> {
    let mut connection = BufReader::new(TcpStream::connect(redis).await?);
    connection.write_all(b"INCR visits\r\n").await?;
    let mut reply = String::new();
    connection.read_line(&mut reply).await?;
    Ok(reply
        .trim()
        .strip_prefix(':')
        .context("not a number")?
        .parse()?)
}
