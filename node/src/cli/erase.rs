//! `erase`: removes messages from everywhere in the cluster, and says what it did not reach.

use holdfast_client::proto::{EraseRequest, Erased, Filter};
use serde_json::json;

use super::{
    fault::{Exit, Fault},
    filter::FilterFlags,
    output::{count, number},
    session::Session,
};

#[derive(clap::Args)]
pub struct Options {
    /// Only say what it would erase
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    filter: FilterFlags,
}

pub async fn run(session: &Session, Options { dry_run, filter }: Options) -> Result<(), Fault> {
    let filter = Filter::from(filter);
    if filter.ids.is_empty() && filter.key.is_none() && filter.selector.is_empty() {
        return Err(Fault::new(Exit::Usage, "say what to erase, with --id, --key or --where"));
    }
    let history = session.client()?.history();
    let request = EraseRequest { filter: Some(filter), dry_run: true };
    let mut erased = history.erase(request.clone()).await?;
    if !dry_run {
        session.confirm(&format!("erase {}, for good", extent(&erased)))?;
        erased = history.erase(EraseRequest { dry_run, ..request }).await?;
    }
    let json = json!({
        "messages": erased.messages,
        "destinations": erased.destinations,
        "clean_nodes": erased.clean_nodes,
        "pending_nodes": erased.pending_nodes,
        "archives": erased.archives,
        "dry_run": dry_run,
    });
    session.result(json, report(&erased, dry_run))
}

fn extent(erased: &Erased) -> String {
    let total = count(erased.messages, "message");
    let each = erased.destinations.iter().map(|(name, &has)| format!("{} in {name}", number(has)));
    match each.collect::<Vec<_>>().join(", ") {
        places if places.is_empty() => total,
        places => format!("{total} ({places})"),
    }
}

fn report(erased: &Erased, dry_run: bool) -> String {
    let verb = if dry_run { "Would erase" } else { "Erased" };
    let mut lines = vec![format!("{verb} {}.", extent(erased))];
    if !erased.clean_nodes.is_empty() {
        lines.push(format!("Clean: {}. The bytes are gone.", erased.clean_nodes.join(", ")));
    }
    if !erased.pending_nodes.is_empty() {
        let pending = erased.pending_nodes.join(", ");
        lines.push(format!("Pending: {pending}. The bytes go as soon as they can, unasked."));
    }
    let archives = erased.archives.iter().map(|(node, at)| format!("the archive {at} on {node}, "));
    lines.push(format!("Not reached: {}backups and exports.", archives.collect::<String>()));
    lines.join("\n")
}
