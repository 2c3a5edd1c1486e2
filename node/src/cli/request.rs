//! `request`: sends one message, and prints the first reply.

use std::{ffi::OsString, os::unix::ffi::OsStrExt, time::Duration};

use holdfast_client::{Kind, Message};

use super::{
    fault::Fault,
    message_flags::MessageFlags,
    printer::Printer,
    session::{Session, positive_duration},
};

#[derive(clap::Args)]
pub struct Options {
    /// The queue or topic
    #[arg(value_name = "DEST")]
    destination: String,
    /// The message
    body: OsString,
    /// How long to wait for the reply [default: the --timeout]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    wait: Option<Duration>,
    /// The destination is a topic, to be created if need be
    #[arg(long)]
    topic: bool,
    #[command(flatten)]
    flags: MessageFlags,
}

pub async fn run(session: &Session, options: Options) -> Result<(), Fault> {
    let kind = if options.topic { Kind::Topic } else { Kind::Unspecified };
    let message = options.flags.complete(Message::from(options.body.as_bytes()).into(), None);
    let client = session.client()?;
    let requester = client.requester((&options.destination, kind)).await?;
    let reply = requester.request(message, options.wait.unwrap_or(session.timeout)).await;
    let printed = match reply {
        Ok(reply) => Printer::new(client, session.json).print(requester.reply_to(), &reply).await,
        Err(error) => Err(error.into()),
    };
    requester.close().await;
    printed.map(drop)
}
