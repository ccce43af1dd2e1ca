//! Cuts a gRPC stream into messages. Unlike tonic's decoder, it charges each to a quota, limits how
//! long one may take, and keeps no buffer between them: most streams are idle most of the time.

use std::time::Duration;

use bytes::{Buf, Bytes};
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::{sync::SemaphorePermit, time::timeout};
use tonic::Status;

use super::quota::Quota;

/// A gRPC message that is not compressed and has length zero.
pub const EMPTY_MESSAGE: &[u8] = &[0; 5];
/// The largest message. A stream's first message, which describes the node, is about 60 kB.
const MESSAGE_LIMIT: u32 = 1 << 20;
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(30);

/// The messages of one gRPC stream.
pub struct Messages<'a, B> {
    body: B,
    unread: Bytes,
    quota: &'a Quota,
    /// The quota held for the message that was returned last.
    charge: Option<SemaphorePermit<'a>>,
}

impl<'a, B: Body<Data = Bytes> + Unpin> Messages<'a, B> {
    pub fn new(body: B, quota: &'a Quota) -> Self {
        Self {
            body,
            unread: Bytes::new(),
            quota,
            charge: None,
        }
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>, Status> {
        self.charge = None;
        if !self.fill().await? {
            return Ok(None);
        }
        let message = timeout(MESSAGE_TIMEOUT, self.message()).await;
        message
            .map_err(|_| Status::deadline_exceeded("a message was not finished"))?
            .map(Some)
    }

    async fn message(&mut self) -> Result<Bytes, Status> {
        let mut header = self.take(EMPTY_MESSAGE.len()).await?;
        let is_compressed = header.get_u8() != 0;
        let length = header.get_u32();
        if is_compressed {
            return Err(Status::unimplemented("messages must not be compressed"));
        }
        if length > MESSAGE_LIMIT {
            return Err(Status::resource_exhausted(format!(
                "a message may have {MESSAGE_LIMIT} bytes"
            )));
        }
        self.charge = Some(self.quota.bytes(length)?);
        self.take(length as usize).await
    }

    async fn take(&mut self, length: usize) -> Result<Bytes, Status> {
        let mut taken = Vec::with_capacity(length);
        while taken.len() < length {
            if !self.fill().await? {
                return Err(Status::invalid_argument("the stream ends within a message"));
            }
            taken.extend_from_slice(
                &self
                    .unread
                    .split_to(self.unread.len().min(length - taken.len())),
            );
        }
        Ok(taken.into())
    }

    /// Says whether there is more to read.
    async fn fill(&mut self) -> Result<bool, Status> {
        while self.unread.is_empty() {
            // Even an empty slice holds on to its frame.
            self.unread = Bytes::new();
            let Some(frame) = self.body.frame().await else {
                return Ok(false);
            };
            self.unread = frame
                .map_err(|_| Status::cancelled("the stream broke"))?
                .into_data()
                .unwrap_or_default();
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures::{FutureExt, StreamExt, stream};
    use http_body_util::StreamBody;
    use hyper::body::Frame;
    use tonic::Code;

    use super::*;

    /// Delivers `bytes` in frames of `size`, and then stays open if `hangs`.
    fn body(bytes: &[u8], size: usize, hangs: bool) -> impl Body<Data = Bytes> + Unpin + use<> {
        let frames: Vec<_> = bytes
            .chunks(size)
            .map(|chunk| Ok::<_, Infallible>(Frame::data(chunk.to_vec().into())))
            .collect();
        StreamBody::new(stream::iter(frames).chain(stream::pending().take(hangs.into())))
    }

    #[tokio::test]
    async fn messages_are_the_same_however_they_are_framed() {
        let bytes = b"\0\0\0\0\x03abc\0\0\0\0\0\0\0\0\0\x01d";
        let quota = Quota::default();
        for size in 1..=bytes.len() {
            let mut messages = Messages::new(body(bytes, size, false), &quota);
            for expected in [Some("abc"), Some(""), Some("d"), None] {
                assert_eq!(messages.next().await.unwrap(), expected.map(Bytes::from));
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_bad_message_is_refused() {
        for (bytes, hangs, code) in [
            (&b"\0\0\0\0\x03ab"[..], false, Code::InvalidArgument),
            (b"\0\0\0\0\x03ab", true, Code::DeadlineExceeded),
            (b"\x01\0\0\0\0", false, Code::Unimplemented),
            (b"\0\0\x10\0\x01", true, Code::ResourceExhausted),
        ] {
            let quota = Quota::default();
            assert_eq!(
                Messages::new(body(bytes, 9, hangs), &quota)
                    .next()
                    .await
                    .unwrap_err()
                    .code(),
                code
            );
        }
    }

    #[tokio::test]
    async fn unfinished_messages_use_up_the_quota_until_their_streams_end() {
        let quota = Quota::default();
        let begin = || {
            let mut messages = Messages::new(body(b"\0\0\x10\0\0", 9, true), &quota);
            let refusal = messages
                .next()
                .now_or_never()
                .map(|result| result.unwrap_err().code());
            (refusal, messages)
        };
        let held = [begin(), begin(), begin(), begin()];
        assert!(held.iter().all(|(refusal, _)| refusal.is_none()));
        assert_eq!(begin().0, Some(Code::ResourceExhausted));
        drop(held);
        assert_eq!(begin().0, None);
    }

    proptest::proptest! {
        #[test]
        fn any_bytes_end_in_messages_that_they_held_or_a_refusal(bytes in "[\0\0\x01\x02]{0,24}", size in 1..9_usize) {
            let quota = Quota::default();
            let mut total = 0;
            let mut messages = Messages::new(body(bytes.as_bytes(), size, false), &quota);
            tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
                while let Ok(Some(message)) = messages.next().await {
                    total += EMPTY_MESSAGE.len() + message.len();
                }
            });
            assert!(total <= bytes.len());
        }
    }
}
