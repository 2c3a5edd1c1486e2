//! The workload's consumers.

use holdfast_client::{Consumer, Error, Kind, Start, Subscription};

use super::{Shared, body, dawdle, now_ms};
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

/// All that has arrived, once anything has.
pub(super) async fn gather(
    consumer: &mut Consumer,
) -> Result<Vec<holdfast_client::Delivery>, Error> {
    let mut arrived = Vec::from_iter(consumer.receive().await?);
    while let Some(next) = consumer.try_receive()? {
        arrived.push(next);
    }
    Ok(arrived)
}

/// Reads until its task is dropped.
pub(super) async fn run(
    shared: &Shared,
    reader: &'static Reader,
    mut consumer: Consumer,
    choosy: bool,
) -> Result<(), Error> {
    let unruly = |one_in| !reader.ordered && fastrand::u32(..one_in) == 0;
    loop {
        let arrived = gather(&mut consumer).await?;
        let seen: Vec<_> = arrived.iter().map(|arrival| record(shared, reader, arrival)).collect();
        // So that most faults find messages that are seen but not settled.
        if !shared.senders_stop.is_cancelled() {
            dawdle(200).await;
        }
        if unruly(50) {
            consumer = attach(shared, arrived[0].kind(), reader).await?;
            continue;
        }

        let mut acks = Vec::new();
        for (arrival, seen) in arrived.into_iter().zip(seen) {
            if let Some(bad) = seen.filter(|seen| choosy && seen.label.sequence % 5 == 0) {
                shared.record(Event::Condemned(bad.label));
                drop(if bad.label.sequence % 2 == 0 { arrival.reject() } else { arrival.nack() });
            } else if unruly(20) {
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
}

pub(super) fn record(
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
        seen_ms: now_ms(),
    });
    shared.record(delivery.map_or(Event::Garbled(reader, id), Event::Delivered));
    delivery
}
