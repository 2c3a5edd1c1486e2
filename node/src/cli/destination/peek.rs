//! `queue peek` and `topic peek`.

use holdfast_client::{Client, Kind, proto::PeekRequest};

use crate::cli::{
    fault::Fault, filter::WHERE_HELP, printer::Printer, session::Session, setting_flags::TOPIC,
};

#[derive(clap::Args)]
pub struct Options<const TARGET: u8> {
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
    /// The messages that await their time, in place of those that are ready
    #[arg(long)]
    scheduled: bool,
}

impl<const TARGET: u8> Options<TARGET> {
    pub async fn run(self, session: &Session, client: Client, kind: Kind) -> Result<(), Fault> {
        let request = PeekRequest {
            name: self.name.clone(),
            kind: kind.into(),
            count: self.count,
            from_offset: self.from,
            partition: self.partition,
            selector: self.selector.unwrap_or_default(),
            scheduled: self.scheduled,
        };
        let mut peek = client.admin().peek(request).await?.stream_large_bodies();
        let mut printer = Printer::new(client, session.json);
        while let Some(envelope) = peek.next().await? {
            printer.print(&self.name, &envelope).await?;
        }
        Ok(())
    }
}
