//! `journal verify`: the account of every message that a journal's source accepted.

use serde_json::json;

use super::{
    fault::Fault,
    output::{count, number, table},
    session::Session,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Account for every message that the source accepted, consuming nothing (else exit 4)
    Verify {
        /// The journaled queue or topic, or its journal
        #[arg(value_name = "DEST")]
        destination: String,
    },
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<(), Fault> {
        let Self::Verify { destination } = self;
        let proof = session.client()?.history().verify_journal(&destination).await?;
        let complete = proof.problems.is_empty();
        let account = [
            ("held in the journal", proof.held),
            ("consumed from it", proof.consumed),
            ("removed by retention, a purge or a deletion", proof.removed),
            ("erased", proof.erased),
            ("sent while journaling was off", proof.sent_while_off),
        ];
        let rows = account.map(|(what, messages)| [String::new(), number(messages), what.into()]);
        let mut lines = vec![
            format!(
                "{}: {} accepted {}",
                if complete { "no gaps" } else { "not proved" },
                proof.source,
                count(proof.accepted, "message"),
            ),
            table(["", ">", ""], rows),
        ];
        lines.extend(proof.problems.iter().map(|problem| format!("problem: {problem}")));
        let json = json!({
            "complete": complete,
            "source": proof.source,
            "journals": proof.journals,
            "accepted": proof.accepted,
            "held": proof.held,
            "consumed": proof.consumed,
            "removed": proof.removed,
            "erased": proof.erased,
            "sent_while_off": proof.sent_while_off,
            "problems": proof.problems,
        });
        session.result(json, lines.join("\n"))?;
        Fault::unless(complete)
    }
}
