//! `queue` and `topic`, which differ only in their settings and in a topic's subscriptions.

use holdfast_client::{
    Kind,
    proto::{Destination, PeekRequest, SubscriptionState},
    units::{approximate_size, format_time},
};
use serde_json::{Value, json};

use super::{
    fault::Fault,
    filter::WHERE_HELP,
    output::{count, number, table, unless_empty},
    receive::Printer,
    session::Session,
    setting_flags::{EditFlags, SettingFlags, TOPIC, settings_json, settings_table},
};

#[derive(clap::Subcommand)]
pub enum Command<const TARGET: u8> {
    /// Create one
    Create {
        /// Its name
        name: String,
        #[command(flatten)]
        settings: SettingFlags<TARGET>,
    },
    /// Change its settings
    Edit {
        /// Its name
        name: String,
        #[command(flatten)]
        settings: EditFlags<TARGET>,
    },
    /// List them, with what they hold
    List {
        /// Only names that match, such as 'orders.#'
        pattern: Option<String>,
    },
    /// Show what it holds and its effective settings
    Show {
        /// Its name
        name: String,
    },
    /// Print its oldest messages, changing nothing
    Peek {
        /// Its name
        name: String,
        /// The most messages to print
        #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
        count: u64,
        /// Start at this offset
        #[arg(long, value_name = "OFFSET", default_value_t = 0, hide = TARGET != TOPIC)]
        from: u64,
        /// Only this partition
        #[arg(long, value_name = "N", hide = TARGET != TOPIC)]
        partition: Option<u32>,
        #[arg(long = "where", value_name = "SELECTOR", help = WHERE_HELP)]
        selector: Option<String>,
    },
    /// Remove all its messages
    Purge {
        /// Its name
        name: String,
    },
    /// Delete it with its messages. Its journal stays
    Delete {
        /// Its name
        name: String,
    },
}

#[derive(clap::Subcommand)]
pub enum TopicCommand {
    #[command(flatten)]
    Destination(Command<TOPIC>),
    /// List its subscriptions, or delete one
    Subscriptions {
        /// Its name
        name: String,
        /// Delete this durable subscription
        #[arg(long, value_name = "SUBSCRIPTION")]
        delete: Option<String>,
    },
}

impl<const TARGET: u8> Command<TARGET> {
    pub async fn run(self, session: &Session) -> Result<(), Fault> {
        let kind = if TARGET == TOPIC { Kind::Topic } else { Kind::Queue };
        let client = session.client()?;
        let (admin, history) = (client.admin(), client.history());
        match self {
            Self::Create { name, settings } => {
                let created = admin.create(kind, &name, settings.0).await?;
                session.result(details_json(&created), changed("Created", &created))
            }
            Self::Edit { name, settings } => {
                let preview = async |change| history.preview_edit(kind, &name, change).await;
                let edited =
                    admin.edit(kind, &name, settings.agreed(session, preview).await?).await?;
                session.result(details_json(&edited), changed("Changed", &edited))
            }
            Self::List { pattern } => {
                let all = admin.list(kind, &pattern.unwrap_or_default()).await?;
                let each: Value = all.iter().map(summary_json).collect();
                session.result(json!({ format!("{kind}s"): each }), list_table(&all))
            }
            Self::Show { name } => {
                let destination = admin.show(kind, &name).await?;
                session.result(details_json(&destination), details_text(&destination))
            }
            Self::Peek { name, count, from, partition, selector } => {
                let mut printer = Printer::new(&name, session.json);
                let request = PeekRequest {
                    name,
                    kind: kind.into(),
                    count,
                    from_offset: from,
                    partition,
                    selector: selector.unwrap_or_default(),
                };
                let mut peek = admin.peek(request).await?;
                while let Some(envelope) = peek.next().await? {
                    printer.add(&envelope);
                    printer.flush()?;
                }
                Ok(())
            }
            Self::Purge { name } => {
                let held = count(admin.show(kind, &name).await?.messages, "message");
                session.confirm(&format!("empty {kind} {name}, which holds {held}"))?;
                removed(session, "Purged", kind, &name, admin.purge(kind, &name).await?)
            }
            Self::Delete { name } => {
                let held = count(admin.show(kind, &name).await?.messages, "message");
                session.confirm(&format!("delete {kind} {name}, which holds {held}"))?;
                removed(session, "Deleted", kind, &name, admin.delete(kind, &name).await?)
            }
        }
    }
}

impl TopicCommand {
    pub async fn run(self, session: &Session) -> Result<(), Fault> {
        match self {
            Self::Destination(command) => command.run(session).await,
            Self::Subscriptions { name, delete: None } => {
                let all = session.client()?.admin().show(Kind::Topic, &name).await?.subscriptions;
                session.result(
                    json!({ "subscriptions": subscriptions_json(&all) }),
                    subscriptions_table(&all),
                )
            }
            Self::Subscriptions { name, delete: Some(subscription) } => {
                session.confirm(&format!(
                    "delete subscription {subscription}, and its place in topic {name}"
                ))?;
                session.client()?.admin().delete_subscription(&name, &subscription).await?;
                session.result(
                    json!({ "deleted": subscription }),
                    format!("Deleted subscription {subscription}."),
                )
            }
        }
    }
}

fn changed(verb: &str, destination: &Destination) -> String {
    let Destination { name, journal, .. } = destination;
    let journal =
        if journal.is_empty() { String::new() } else { format!(" Its journal is {journal}.") };
    format!("{verb} {} {name}.{journal}", destination.kind())
}

fn removed(
    session: &Session,
    verb: &str,
    kind: Kind,
    name: &str,
    messages: u64,
) -> Result<(), Fault> {
    let text = format!("{verb} {kind} {name}, removing {}.", count(messages, "message"));
    session.result(json!({ "name": name, "removed": messages }), text)
}

fn oldest(destination: &Destination) -> Option<String> {
    (destination.oldest_timestamp_ms > 0).then(|| format_time(destination.oldest_timestamp_ms))
}

fn history_text(destination: &Destination) -> String {
    let size = approximate_size(destination.history_bytes);
    match destination.history_complete_from_ms {
        None if destination.history_bytes == 0 => "off".into(),
        None => format!("off, with {size} left from before"),
        Some(0) => format!("complete, {size} beyond what is held"),
        Some(from_ms) => {
            format!("complete from {}, {size} beyond what is held", format_time(from_ms))
        }
    }
}

fn summary_json(destination: &Destination) -> Value {
    json!({
        "name": destination.name,
        "kind": destination.kind().to_string(),
        "messages": destination.messages,
        "bytes": destination.bytes,
        "in_flight": destination.in_flight,
        "consumers": destination.consumers,
        "accepted": destination.accepted,
        "oldest": oldest(destination),
        "journal": unless_empty(&destination.journal),
        "journal_of": unless_empty(&destination.journal_of),
    })
}

fn details_json(destination: &Destination) -> Value {
    let mut details = summary_json(destination);
    details["history_complete_from"] = destination.history_complete_from_ms.map(format_time).into();
    details["history_bytes"] = destination.history_bytes.into();
    details["settings"] = settings_json(&destination.settings);
    if destination.kind() == Kind::Topic {
        let partitions = destination.partitions.iter().enumerate().map(|(number, partition)| {
            json!({
                "partition": number,
                "first_offset": partition.first_offset,
                "next_offset": partition.next_offset,
                "messages": partition.messages,
                "bytes": partition.bytes,
            })
        });
        details["partitions"] = partitions.collect();
        details["subscriptions"] = subscriptions_json(&destination.subscriptions);
    }
    details
}

fn subscriptions_json(subscriptions: &[SubscriptionState]) -> Value {
    let each = subscriptions.iter().map(|subscription| {
        json!({
            "name": subscription.name,
            "durable": subscription.durable,
            "shared": subscription.shared,
            "consumers": subscription.consumers,
            "lag": subscription.lag,
            "in_flight": subscription.in_flight,
            "offsets": subscription.offsets,
            "holds_back_retention": subscription.holds_back_retention,
        })
    });
    each.collect()
}

fn list_table(destinations: &[Destination]) -> String {
    let rows = destinations.iter().map(|each| {
        [
            each.name.clone(),
            number(each.messages),
            number(each.in_flight),
            approximate_size(each.bytes),
            number(each.consumers),
            each.journal.clone(),
        ]
    });
    table(["NAME", ">MESSAGES", ">IN FLIGHT", ">SIZE", ">CONSUMERS", "JOURNAL"], rows)
}

fn details_text(destination: &Destination) -> String {
    let facts = [
        ("Messages", Some(number(destination.messages))),
        ("In flight", Some(number(destination.in_flight))),
        ("Size", Some(approximate_size(destination.bytes))),
        ("Oldest", oldest(destination)),
        ("Accepted in all", Some(number(destination.accepted))),
        ("Consumers", Some(number(destination.consumers))),
        ("History", Some(history_text(destination))),
        ("Journal", unless_empty(&destination.journal).map(String::from)),
        ("Journal of", unless_empty(&destination.journal_of).map(String::from)),
    ];
    let facts = facts.into_iter().filter_map(|(label, value)| Some([label.into(), value?]));
    let mut sections =
        vec![format!("{} {}", destination.kind(), destination.name), table(["", ""], facts)];
    if destination.kind() == Kind::Topic {
        let rows = destination.partitions.iter().enumerate().map(|(partition, each)| {
            [
                partition.to_string(),
                each.first_offset.to_string(),
                each.next_offset.to_string(),
                number(each.messages),
                approximate_size(each.bytes),
            ]
        });
        sections.push(table(
            ["PARTITION", ">FIRST OFFSET", ">NEXT OFFSET", ">MESSAGES", ">SIZE"],
            rows,
        ));
    }
    if !destination.subscriptions.is_empty() {
        sections.push(subscriptions_table(&destination.subscriptions));
    }
    sections.push(settings_table(&destination.settings));
    sections.join("\n\n")
}

fn subscriptions_table(subscriptions: &[SubscriptionState]) -> String {
    let rows = subscriptions.iter().map(|each| {
        let life = if each.durable { "durable" } else { "temporary" };
        [
            unless_empty(&each.name).unwrap_or("(private)").into(),
            format!("{life}{}", if each.shared { ", shared" } else { "" }),
            number(each.consumers),
            number(each.lag),
            number(each.in_flight),
            if each.holds_back_retention { "holds back retention" } else { "" }.into(),
        ]
    });
    table(["SUBSCRIPTION", "KIND", ">CONSUMERS", ">LAG", ">IN FLIGHT", ""], rows)
}
