//! The workload's consumers.

use holdfast_client::{Consumer, Error, Kind, Start, Subscription};

use super::{Shared, body, dawdle};
use crate::history::{Delivery, Event, Reader};

/// Small enough to fill up whenever acks are held up.
const PREFETCH: u32 = 200;

pub(super) async fn attach(
    shared: &Shared,
    kind: Kind,
    reader: &Reader,
) -> Result<Consumer, Error> {
    let mut consumer = shared.client.consumer(reader.destination()).kind(kind).prefetch(PREFETCH);
    if kind == Kind::Topic {
        let subscription = Subscription::durable(reader.name);
        let subscription = if reader.ordered { subscription } else { subscription.shared() };
        consumer = consumer.subscription(subscription).start(Start::Earliest);
    }
    consumer.attach().await
}

/// Reads until its task is dropped.
pub(super) async fn run(
    shared: &Shared,
    reader: &'static Reader,
    mut consumer: Consumer,
) -> Result<(), Error> {
    let unruly = |one_in| !reader.ordered && fastrand::u32(..one_in) == 0;
    while let Some(first) = consumer.receive().await? {
        let (kind, mut arrived) = (first.kind(), vec![first]);
        while let Some(next) = consumer.try_receive()? {
            arrived.push(next);
        }
        let seen: Vec<_> = arrived.iter().map(|arrival| record(shared, reader, arrival)).collect();
        // So that most faults find messages that are seen but not settled.
        if !shared.senders_stop.is_cancelled() {
            dawdle(200).await;
        }
        if unruly(50) {
            consumer = attach(shared, kind, reader).await?;
            continue;
        }

        let mut acks = Vec::new();
        for (arrival, seen) in arrived.into_iter().zip(seen) {
            if unruly(20) {
                drop(arrival.nack());
            } else {
                acks.push((arrival.ack(), seen));
            }
        }
        for (ack, seen) in acks {
            // An ack fails if the cluster took the message back meanwhile; it then comes again.
            if let (Ok(()), Some(seen)) = (ack.await, seen) {
                shared.record(Event::Acked(seen));
            }
        }
    }
    Ok(())
}

fn record(
    shared: &Shared,
    reader: &'static Reader,
    arrival: &holdfast_client::Delivery,
) -> Option<Delivery> {
    let id = (arrival.id().index, arrival.id().position);
    let delivery = body::read(arrival.body()).map(|label| Delivery {
        reader,
        label,
        id,
        count: if arrival.is_redelivered() { arrival.delivery_count() } else { 1 },
        place: (arrival.kind() == Kind::Topic).then(|| (arrival.partition(), arrival.offset())),
        acceptance_number: arrival.acceptance_number().unwrap_or(0),
    });
    shared.record(delivery.map_or(Event::Garbled(reader, id), Event::Delivered));
    delivery
}
