//! Branches of distributed transactions, and what an operator can do about any transaction.

use std::{
    collections::VecDeque,
    ops::{Deref, DerefMut},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;

use super::{Transaction, calls};
use crate::{
    Admin, Code, Error, Xid,
    connection::Router,
    consumer::Claim,
    limits,
    message::millis,
    proto::{
        self, BeginRequest,
        decide_request::{Decision, Subject},
        transaction::State,
    },
};

/// The calls of an XA resource manager. A branch belongs to no connection: once it has
/// [ended](Branch::end), any client can decide it by its [`Xid`]. Each decision may be repeated.
///
/// [`Code::RolledBack`] says that the branch has been rolled back, and [`Code::Heuristic`] that an
/// operator decided it the other way. A commit of a branch that the cluster does not know has an
/// unknown outcome, since outcomes are remembered for only an hour.
#[derive(Debug, Clone)]
pub struct Xa {
    router: Arc<Router>,
    undecided: Arc<Undecided>,
    timeout_ms: u64,
}

/// The work on a branch between its start and its end, with the sends and acks of a
/// [`Transaction`]. If a call fails, or it is dropped before its end, the branch is rolled back.
#[derive(Debug)]
#[must_use = "a branch is rolled back unless it is ended"]
pub struct Branch {
    transaction: Transaction,
    xid: Xid,
    undecided: Arc<Undecided>,
}

/// What an operator decides in a transaction manager's place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resolution {
    /// The branch takes effect.
    Commit,
    /// It does not.
    RollBack,
}

/// The acks, in ended branches, that temporary subscriptions are to count after a commit. One that
/// another client commits is never counted, so its message may come again after a long outage.
#[derive(Debug, Default)]
pub(crate) struct Undecided(Mutex<VecDeque<(Xid, Vec<Claim>)>>);

impl Undecided {
    fn keep(&self, xid: Xid, claims: Vec<Claim>) {
        let mut branches = self.0.lock();
        branches.extend((!claims.is_empty()).then_some((xid, claims)));
        if branches.len() > limits::TRANSACTIONS {
            branches.pop_front();
        }
    }

    fn take(&self, xid: &Xid) -> Vec<Claim> {
        let mut taken = Vec::new();
        self.0.lock().retain_mut(|(each, claims)| {
            if each == xid {
                taken.append(claims);
            }
            each != xid
        });
        taken
    }
}

impl Xa {
    pub(crate) fn new(router: Arc<Router>, undecided: Arc<Undecided>) -> Self {
        Self { router, undecided, timeout_ms: 0 }
    }

    /// Has the cluster roll back a branch that this starts after this long without a call, unless
    /// it is prepared. By default the setting `transaction-timeout` holds.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout_ms = millis(timeout).max(1);
        self
    }

    /// Starts a new branch.
    pub async fn start(&self, xid: &Xid) -> Result<Branch, Error> {
        self.begin(xid, false).await
    }

    /// Goes on with a branch that is not prepared: XA's join and resume. An end is the end for
    /// all who work on the branch, so they should take turns.
    pub async fn join(&self, xid: &Xid) -> Result<Branch, Error> {
        self.begin(xid, true).await
    }

    async fn begin(&self, xid: &Xid, join: bool) -> Result<Branch, Error> {
        xid.check()?;
        let mut transaction = Transaction::new(self.router.clone());
        transaction.begin =
            BeginRequest { xid: Some(xid.clone()), join, timeout_ms: self.timeout_ms };
        transaction.runtime = Some(tokio::runtime::Handle::current());
        transaction.begun().await?;
        Ok(Branch { transaction, xid: xid.clone(), undecided: self.undecided.clone() })
    }

    /// The first phase. The branch then outlasts any restart, and its commit cannot fail.
    pub async fn prepare(&self, xid: &Xid) -> Result<(), Error> {
        self.decide(xid, Decision::Prepare, false).await
    }

    /// The second phase, for a prepared branch.
    pub async fn commit(&self, xid: &Xid) -> Result<(), Error> {
        self.decide(xid, Decision::CommitPrepared, false).await
    }

    /// Commits a branch that has ended and is not prepared.
    pub async fn commit_one_phase(&self, xid: &Xid) -> Result<(), Error> {
        self.decide(xid, Decision::Commit, false).await
    }

    /// Rolls a branch back, prepared or not.
    pub async fn rollback(&self, xid: &Xid) -> Result<(), Error> {
        self.decide(xid, Decision::RollBack, false).await
    }

    /// The branches that are prepared, or that an operator decided and nobody has forgotten.
    pub async fn recover(&self) -> Result<Vec<Xid>, Error> {
        let all = calls::list(&self.router).await?.into_iter();
        let in_doubt = all.filter(|each| each.heuristic || each.state() == State::Prepared);
        Ok(in_doubt.filter_map(|each| each.xid).collect())
    }

    /// Decides a prepared branch heuristically. The outcome is kept until it is forgotten.
    pub async fn resolve(&self, xid: &Xid, resolution: Resolution) -> Result<(), Error> {
        let decision = match resolution {
            Resolution::Commit => Decision::CommitPrepared,
            Resolution::RollBack => Decision::RollBack,
        };
        self.decide(xid, decision, true).await
    }

    /// Lets the cluster forget a heuristic outcome.
    pub async fn forget(&self, xid: &Xid) -> Result<(), Error> {
        self.decide(xid, Decision::Forget, false).await
    }

    async fn decide(&self, xid: &Xid, decision: Decision, heuristic: bool) -> Result<(), Error> {
        xid.check()?;
        let outcome =
            calls::decide(&self.router, Subject::Xid(xid.clone()), decision, heuristic).await;
        let committed = match (decision, outcome.as_ref().map_err(Error::code)) {
            (Decision::Commit | Decision::CommitPrepared, Ok(())) => true,
            (Decision::RollBack, Err(Some(Code::Heuristic))) => true,
            (Decision::RollBack | Decision::Forget, Ok(())) => false,
            (_, Err(Some(Code::RolledBack | Code::Heuristic))) => false,
            _ => return outcome,
        };
        for claim in self.undecided.take(xid) {
            if committed { claim.committed() } else { drop(claim.nack()) }
        }
        outcome
    }
}

impl Branch {
    /// Flushes, and leaves the branch to be joined or decided. If this fails, do not prepare or
    /// commit the branch: roll it back.
    pub async fn end(mut self) -> Result<(), Error> {
        self.transaction.conclude(Decision::End).await?;
        let claims = self.transaction.claims.drain(..).filter(Claim::awaits_outcome).collect();
        self.undecided.keep(self.xid, claims);
        Ok(())
    }

    /// Rolls the whole branch back: XA's end with a failure.
    pub async fn rollback(self) -> Result<(), Error> {
        self.transaction.rollback().await
    }
}

impl Deref for Branch {
    type Target = Transaction;

    fn deref(&self) -> &Transaction {
        &self.transaction
    }
}

impl DerefMut for Branch {
    fn deref_mut(&mut self) -> &mut Transaction {
        &mut self.transaction
    }
}

impl Admin {
    /// The transactions that are undecided, or heuristic and not forgotten, oldest first.
    pub async fn transactions(&self) -> Result<Vec<proto::Transaction>, Error> {
        calls::list(&self.router).await
    }

    /// Rolls back another client's transaction, as an operator: heuristically, if it is prepared.
    pub async fn roll_back_transaction(&self, id: u64) -> Result<(), Error> {
        calls::decide(&self.router, Subject::Transaction(id), Decision::RollBack, true).await
    }
}
