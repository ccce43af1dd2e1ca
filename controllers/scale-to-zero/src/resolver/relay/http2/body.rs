//! Relays one direction of a stream, at the pace at which its receiver takes it.

use std::{future::poll_fn, sync::Arc};

use bytes::Bytes;
use h2::{Reason, RecvStream, SendStream};
use http::HeaderMap;

use super::window::{ALLOWANCE, Reservation, Window};
use crate::resolver::{
    buffer_charge::BufferCharge, quota::ServiceQuota, refusal::Refusal, relay::hold::CheckInterval,
};

/// The most data that is kept to be sent again. A pod grants a stream that it does not process no
/// more than its first window, which is less than this.
const REPLAY_LIMIT: usize = 4 << 20;

/// The data and trailers of a request or a response.
pub struct Body {
    source: RecvStream,
    unsent: Bytes,
    trailers: Option<HeaderMap>,
    /// All data so far, for as long as it may have to be sent again.
    replay: Option<(Vec<u8>, BufferCharge)>,
    window: Window,
    pages: Arc<ServiceQuota>,
    reservation: Option<Reservation>,
}

/// Which side broke a body off.
pub enum BodyError {
    Sender(h2::Error),
    Receiver(Reason),
}

impl Body {
    /// A body that is read from `source`. `window` is that of the connection on which it arrives.
    pub fn new(source: RecvStream, window: &Window, pages: &Arc<ServiceQuota>) -> Self {
        Self {
            source,
            unsent: Bytes::new(),
            trailers: None,
            replay: None,
            window: window.clone(),
            pages: pages.clone(),
            reservation: None,
        }
    }

    /// Keeps a copy of what is relayed, so that it can be rewound.
    pub fn replayable(mut self) -> Self {
        self.replay = Some((Vec::new(), BufferCharge::new(&self.pages)));
        self
    }

    /// Frees the copy, once the body will not be sent again.
    pub fn drop_replay(&mut self) {
        self.replay = None;
    }

    /// Goes back to the start, and says whether that was possible.
    pub fn rewind(&mut self) -> bool {
        let Some((data, _)) = &self.replay else {
            return false;
        };
        self.unsent = Bytes::copy_from_slice(data);
        true
    }

    /// Whether nothing at all is left to send.
    pub fn is_over(&self) -> bool {
        self.unsent.is_empty() && self.trailers.is_none() && self.source.is_end_stream()
    }

    /// Accounts for what arrives while the body is not relayed. Ends when the quota is used up.
    pub async fn hold(&mut self) -> Refusal {
        let mut interval = CheckInterval::default();
        loop {
            interval.next().await;
            let is_stalled = self.source.flow_control().used_capacity() > ALLOWANCE as usize;
            if is_stalled && self.reservation.is_none() {
                match self.window.reserve(&self.pages) {
                    Ok(reservation) => self.reservation = Some(reservation),
                    Err(refusal) => return refusal,
                }
            }
        }
    }

    /// Sends the rest to `sink`, and ends that stream. It can be cancelled and run again.
    pub async fn relay(&mut self, sink: &mut SendStream<Bytes>) -> Result<(), BodyError> {
        loop {
            while !self.unsent.is_empty() {
                let room = self.until_room(sink).await?;
                let part = self.unsent.split_to(room.min(self.unsent.len()));
                let is_last = self.is_over();
                if sink.send_data(part, is_last).is_err() {
                    return Err(until_reset(sink).await);
                }
                if is_last {
                    return Ok(());
                }
            }
            let data = tokio::select! {
                biased;
                data = self.source.data() => data,
                reset = until_reset(sink) => return Err(reset),
            };
            match data {
                Some(data) => self.accept(data.map_err(BodyError::Sender)?),
                None => return self.finish(sink).await,
            }
        }
    }

    fn accept(&mut self, data: Bytes) {
        let _ = self.source.flow_control().release_capacity(data.len());
        if self.source.flow_control().used_capacity() == 0 {
            self.reservation = None;
        }
        if let Some((replay, charge)) = &mut self.replay {
            replay.extend_from_slice(&data);
            if replay.len() > REPLAY_LIMIT || charge.set(replay.len()).is_err() {
                self.replay = None;
            }
        }
        self.unsent = data;
    }

    async fn until_room(&mut self, sink: &mut SendStream<Bytes>) -> Result<usize, BodyError> {
        sink.reserve_capacity(self.unsent.len());
        while sink.capacity() == 0 {
            tokio::select! {
                biased;
                granted = poll_fn(|context| sink.poll_capacity(context)) => {
                    if !matches!(granted, Some(Ok(_))) {
                        return Err(until_reset(sink).await);
                    }
                }
                // Without a reservation the sender merely has to wait sooner.
                _ = self.hold() => {}
            }
        }
        Ok(sink.capacity())
    }

    async fn finish(&mut self, sink: &mut SendStream<Bytes>) -> Result<(), BodyError> {
        if self.trailers.is_none() {
            self.trailers = self.source.trailers().await.map_err(BodyError::Sender)?;
        }
        let sent = match self.trailers.clone() {
            Some(trailers) => sink.send_trailers(trailers),
            None => sink.send_data(Bytes::new(), true),
        };
        sent.map_err(|_| BodyError::Receiver(Reason::CANCEL))
    }
}

async fn until_reset(sink: &mut SendStream<Bytes>) -> BodyError {
    BodyError::Receiver(
        poll_fn(|context| sink.poll_reset(context))
            .await
            .unwrap_or(Reason::CANCEL),
    )
}
