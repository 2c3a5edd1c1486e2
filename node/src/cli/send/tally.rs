//! Accounts for every message that `send` has sent.

use futures::future::{Either, Ready};
use holdfast_client::{Confirmation, Error, Receipt};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::input::at_line;
use crate::cli::{
    fault::{Exit, Fault},
    output::{count, note, number},
    session::Session,
};

/// The number of a message's line if it is from stdin, and its outcome, to come or known.
pub type Pending = (Option<u64>, Either<Confirmation, Ready<Result<Receipt, Error>>>);

#[derive(Default)]
pub struct Tally {
    confirmed: u64,
    duplicates: u64,
    /// Messages already in flight when an earlier one failed.
    confirmed_after_failure: u64,
    in_doubt: u64,
    first_failure: Option<Fault>,
}

impl Tally {
    pub async fn keep(mut outcomes: mpsc::Receiver<Pending>, stop: &CancellationToken) -> Self {
        let mut tally = Self::default();
        while let Some((line, confirmation)) = outcomes.recv().await {
            match confirmation.await.map_err(Fault::from) {
                Ok(receipt) => {
                    tally.confirmed += 1;
                    tally.duplicates += u64::from(receipt.duplicate);
                    tally.confirmed_after_failure += u64::from(tally.first_failure.is_some());
                }
                Err(fault) => {
                    stop.cancel();
                    tally.in_doubt += u64::from(fault.exit == Exit::OutcomeUnknown);
                    tally.first_failure.get_or_insert_with(|| at_line(fault, line));
                }
            }
        }
        tally
    }

    /// The tally of a transaction that had this many messages.
    pub fn of_commit(outcome: Result<Vec<Receipt>, Fault>, messages: u64) -> Self {
        match outcome {
            Ok(receipts) => Self {
                confirmed: messages,
                duplicates: receipts.iter().filter(|receipt| receipt.duplicate).count() as u64,
                ..Self::default()
            },
            Err(fault) => Self {
                in_doubt: if fault.exit == Exit::OutcomeUnknown { messages } else { 0 },
                first_failure: Some(fault),
                ..Self::default()
            },
        }
    }

    pub fn report(
        self,
        session: &Session,
        destination: &str,
        fed: Result<(), Fault>,
    ) -> Result<(), Fault> {
        let json = json!({ "confirmed": self.confirmed, "duplicates": self.duplicates });
        let confirmed = count(self.confirmed, "message");
        let Some(mut fault) = self.first_failure.or(fed.err()) else {
            let duplicates = match self.duplicates {
                0 => String::new(),
                some => format!(" ({}, not stored again)", count(some, "duplicate")),
            };
            return session.result(json, format!("Sent {confirmed} to {destination}{duplicates}."));
        };
        let mut account = format!("{confirmed} confirmed");
        if self.confirmed_after_failure > 0 {
            account +=
                &format!(", {} of them from later lines", number(self.confirmed_after_failure));
        }
        if self.in_doubt > 0 {
            fault.exit = Exit::OutcomeUnknown;
            account += &format!("; {} more may or may not be stored", number(self.in_doubt));
        }
        note(account + ".");
        if session.json {
            session.result(json, "")?;
        }
        Err(fault)
    }
}
