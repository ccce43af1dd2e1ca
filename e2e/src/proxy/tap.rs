//! The controls of one or more proxies, and their record of calls.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Call;
use crate::eventually;

/// What the proxy does with a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Forward,
    /// A watch whose events all arrive this late.
    Lag(Duration),
    /// A list that has one object on each page.
    SmallPages,
    /// Forwards the call, and closes the connection without a reply.
    LoseReply,
    /// Forwards the call, marks the fault point, and never replies.
    NeverReply,
    /// Answers with this status. Like the actions below, this keeps the call from the server.
    Refuse(u16),
    Hang,
    Close,
}

type Rule = Box<dyn FnMut(&Arc<Call>) -> Action + Send>;

/// The rules of one or more proxies, and their record of calls.
#[derive(Clone, Default)]
pub struct Tap {
    state: Arc<Mutex<State>>,
    fault_point: watch::Sender<bool>,
    /// Whether new watches are held. Each held watch subscribes.
    holding: watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    rule: Option<Rule>,
    lasting_rule: Option<Rule>,
    calls: Vec<Arc<Call>>,
    /// Each open watch holds a reference.
    watches: Arc<Watches>,
}

#[derive(Default)]
pub(super) struct Watches {
    pub silenced: CancellationToken,
    pub dropped: CancellationToken,
}

impl Tap {
    pub fn set_rule(&self, rule: impl FnMut(&Arc<Call>) -> Action + Send + 'static) {
        self.state.lock().rule = Some(Box::new(rule));
    }

    /// Sets a second rule, for the calls that the first lets pass. It sees every call, and outlasts [`Self::clear_rule`].
    pub fn set_lasting_rule(&self, rule: impl FnMut(&Arc<Call>) -> Action + Send + 'static) {
        self.state.lock().lasting_rule = Some(Box::new(rule));
    }

    /// Drops the rule of [`Self::set_rule`].
    pub fn clear_rule(&self) {
        self.state.lock().rule = None;
    }

    /// Clears both rules, the record of calls, the fault point and the hold on watches.
    pub fn reset(&self) {
        *self.state.lock() = State::default();
        self.fault_point.send_replace(false);
        self.expire_held_watches();
    }

    pub fn calls(&self) -> Vec<Arc<Call>> {
        self.state.lock().calls.clone()
    }

    /// Signals that the call at which a fault is due has been seen.
    pub fn mark_fault_point(&self) {
        self.fault_point.send_replace(true);
    }

    /// Waits for [`Self::mark_fault_point`].
    pub async fn fault_point(&self) {
        let _ = self
            .fault_point
            .subscribe()
            .wait_for(|is_reached| *is_reached)
            .await;
    }

    /// The open watches deliver nothing more, and do not close.
    pub fn silence_watches(&self) {
        std::mem::take(&mut self.state.lock().watches)
            .silenced
            .cancel();
    }

    /// Ends the open watches, and says how many they were.
    pub fn drop_watches(&self) -> usize {
        let watches = std::mem::take(&mut self.state.lock().watches);
        let count = Arc::strong_count(&watches) - 1;
        watches.dropped.cancel();
        count
    }

    /// Drops the watches, and holds the ones that replace them.
    pub async fn hold_watches(&self) -> Result<()> {
        self.holding.send_replace(true);
        let dropped = self.drop_watches();
        eventually("every watch tries to resume", async || {
            ensure!(
                self.holding.receiver_count() >= dropped,
                "only {} of {dropped} do",
                self.holding.receiver_count()
            );
            Ok(())
        })
        .await
    }

    /// Tells the held watches that their version has expired.
    pub fn expire_held_watches(&self) {
        self.holding.send_replace(false);
    }

    /// Waits while watches are held, and says whether they were.
    pub(super) async fn wait_while_held(&self) -> bool {
        let is_open = *self.holding.borrow();
        is_open
            && self
                .holding
                .subscribe()
                .wait_for(|is_open| !is_open)
                .await
                .is_ok()
    }

    pub(super) fn decide(&self, call: &Arc<Call>) -> Action {
        let mut state = self.state.lock();
        state.calls.push(call.clone());
        let ask =
            |rule: &mut Option<Rule>| rule.as_mut().map_or(Action::Forward, |rule| rule(call));
        let first = ask(&mut state.rule);
        let second = ask(&mut state.lasting_rule);
        *call.action.get_or_init(|| {
            if first == Action::Forward {
                second
            } else {
                first
            }
        })
    }

    pub(super) fn open_watch(&self) -> Arc<Watches> {
        self.state.lock().watches.clone()
    }
}
