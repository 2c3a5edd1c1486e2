//! `divert`: rules that send what comes for one destination to others.

use holdfast_client::proto::Divert;
use serde_json::{Value, json};

use super::{
    fault::Fault,
    filter::WHERE_HELP,
    output::{table, unless_empty},
    session::Session,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a divert, or replace the one of that name
    Set {
        /// Its name
        name: String,
        /// The destination that messages are sent to, or a pattern such as 'orders.#'
        #[arg(long, value_name = "PATTERN")]
        from: String,
        /// A destination that gets them; may be repeated
        #[arg(long, value_name = "DEST", required = true)]
        to: Vec<String>,
        #[arg(long = "where", value_name = "SELECTOR", help = WHERE_HELP)]
        selector: Option<String>,
        /// The source does not get them. Otherwise the targets get copies
        #[arg(long)]
        exclusive: bool,
    },
    /// List the diverts
    List,
    /// Delete a divert
    Delete {
        /// Its name
        name: String,
    },
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<(), Fault> {
        let admin = session.client()?.admin();
        match self {
            Self::Set { name, from, to, selector, exclusive } => {
                let selector = selector.unwrap_or_default();
                let divert = Divert { name, source: from, targets: to, selector, exclusive };
                admin.set_divert(divert.clone()).await?;
                session.result(divert_json(&divert), divert_table(&[divert]))
            }
            Self::List => {
                let diverts = admin.diverts().await?;
                let each: Value = diverts.iter().map(divert_json).collect();
                session.result(json!({ "diverts": each }), divert_table(&diverts))
            }
            Self::Delete { name } => {
                admin.delete_divert(&name).await?;
                session.result(json!({ "deleted": name }), format!("Deleted divert {name}."))
            }
        }
    }
}

fn divert_json(divert: &Divert) -> Value {
    json!({
        "name": divert.name,
        "from": divert.source,
        "to": divert.targets,
        "where": unless_empty(&divert.selector),
        "exclusive": divert.exclusive,
    })
}

fn divert_table(diverts: &[Divert]) -> String {
    let rows = diverts.iter().map(|each| {
        let mode = if each.exclusive { "exclusive" } else { "copying" };
        [
            each.name.clone(),
            each.source.clone(),
            each.targets.join(" "),
            mode.into(),
            each.selector.clone(),
        ]
    });
    table(["NAME", "FROM", "TO", "MODE", "WHERE"], rows)
}
