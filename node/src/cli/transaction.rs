//! `transaction`: what is undecided, and an operator's ways to decide it.

use std::fmt;

use holdfast_client::{
    Client, Resolution, Xid,
    proto::{Transaction, transaction::State},
    units::format_time,
};
use serde_json::{Value, json};

use super::{
    fault::Fault,
    output::{count, note, number, table, unless_empty, word},
    session::Session,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List those that are undecided, or were decided by an operator and not forgotten
    List,
    /// Commit a prepared XA branch in its transaction manager's place
    Commit(Which),
    /// Roll one back; if it is a prepared XA branch, in its transaction manager's place
    Rollback(Which),
    /// Drop the record of an operator's decision, which the transaction manager then never learns
    Forget(Which),
}

#[derive(clap::Args)]
pub struct Which {
    /// As `transaction list` shows it
    #[arg(value_name = "ID|XID", value_parser = parse_subject, allow_hyphen_values = true)]
    subject: Subject,
}

#[derive(Clone)]
enum Subject {
    Id(u64),
    Xid(Xid),
}

fn parse_subject(text: &str) -> Result<Subject, String> {
    match text.trim().parse() {
        Ok(id) => Ok(Subject::Id(id)),
        Err(_) => text
            .parse()
            .map(Subject::Xid)
            .map_err(|failure| format!("it is not a number, and {failure}")),
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(formatter),
            Self::Xid(xid) => xid.fmt(formatter),
        }
    }
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<(), Fault> {
        let client = session.client()?;
        let all = client.admin().transactions().await?;
        match self {
            Self::List => {
                let each: Value = all.iter().map(transaction_json).collect();
                session.result(json!({ "transactions": each }), transaction_table(&all))
            }
            Self::Commit(which) => {
                decide(session, &client, which.find(all)?, Resolution::Commit).await
            }
            Self::Rollback(which) => {
                decide(session, &client, which.find(all)?, Resolution::RollBack).await
            }
            Self::Forget(which) => forget(session, &client, which.find(all)?).await,
        }
    }
}

impl Which {
    fn find(self, all: Vec<Transaction>) -> Result<Transaction, Fault> {
        let found = all.into_iter().find(|each| match &self.subject {
            Subject::Id(id) => each.id == *id,
            Subject::Xid(xid) => each.xid.as_ref() == Some(xid),
        });
        let subject = self.subject;
        found.ok_or_else(|| {
            Fault::failed(format!(
                "transaction {subject} has ended or never began: see `holdfast transaction list`"
            ))
        })
    }
}

async fn decide(
    session: &Session,
    client: &Client,
    mut transaction: Transaction,
    resolution: Resolution,
) -> Result<(), Fault> {
    let Transaction { id, sends, acks, .. } = transaction;
    let (verb, done, end) = match resolution {
        Resolution::Commit => ("commit", "Committed", State::Committed),
        Resolution::RollBack => ("roll back", "Rolled back", State::RolledBack),
    };
    let action = format!(
        "{verb} transaction {id}, with {} and {}",
        count(sends, "send"),
        count(acks, "ack")
    );
    match (transaction.state(), &transaction.xid) {
        (State::Prepared, Some(xid)) => {
            session.confirm(&format!("{action}, whatever its transaction manager decides"))?;
            client.xa().resolve(xid, resolution).await?;
            transaction.heuristic = true;
            note(
                "The decision stays listed until the transaction manager or `transaction forget` drops it.",
            );
        }
        (State::Active | State::Ended, _) if resolution == Resolution::RollBack => {
            session.confirm(&action)?;
            client.admin().roll_back_transaction(id).await?;
        }
        (State::Active | State::Ended, _) => {
            let cause = "it is not prepared, so it may be incomplete; it can only be rolled back";
            return Err(Fault::failed(format!("cannot commit transaction {id}: {cause}")));
        }
        (state, _) if state == end => {}
        _ => {
            return Err(Fault::failed(format!(
                "transaction {id} is already {}",
                state(&transaction)
            )));
        }
    }
    transaction.set_state(end);
    session.result(transaction_json(&transaction), format!("{done} transaction {id}."))
}

async fn forget(session: &Session, client: &Client, transaction: Transaction) -> Result<(), Fault> {
    let (id, state) = (transaction.id, state(&transaction));
    let Some(xid) = transaction.xid.as_ref().filter(|_| transaction.heuristic) else {
        let cause = "only an operator's decision can be forgotten";
        return Err(Fault::failed(format!("transaction {id} is {state}: {cause}")));
    };
    session.confirm(&format!("forget that transaction {id} was {state}"))?;
    client.xa().forget(xid).await?;
    session.result(json!({ "forgotten": id }), format!("Forgot transaction {id}."))
}

fn state(transaction: &Transaction) -> String {
    word(transaction.state().as_str_name())
}

fn transaction_json(transaction: &Transaction) -> Value {
    json!({
        "id": transaction.id,
        "xid": transaction.xid.as_ref().map(Xid::to_string),
        "state": state(transaction),
        "heuristic": transaction.heuristic,
        "client": unless_empty(&transaction.client),
        "started": format_time(transaction.started_ms),
        "sends": transaction.sends,
        "acks": transaction.acks,
        "destinations": transaction.destinations,
    })
}

fn transaction_table(transactions: &[Transaction]) -> String {
    let rows = transactions.iter().map(|each| {
        [
            each.id.to_string(),
            state(each) + if each.heuristic { ", heuristic" } else { "" },
            format_time(each.started_ms),
            number(each.sends),
            number(each.acks),
            each.destinations.join(" "),
            each.client.clone(),
            each.xid.as_ref().map(Xid::to_string).unwrap_or_default(),
        ]
    });
    table(["ID", "STATE", "STARTED", ">SENDS", ">ACKS", "DESTINATIONS", "CLIENT", "XID"], rows)
}
