use holdfast_client::proto::{Attach, Kind, Settle};
use holdfast_state::{Bookmark, Reply, format::command::Verb};

use crate::driver::*;

/// Plays the node of a consumer whose selector is the first letter of a body.
struct Picky {
    id: u64,
    letter: String,
    bookmark: Bookmark,
}

impl Picky {
    fn attach(it: &mut Driver, attach: Attach, letter: &str) -> Self {
        let id = it.attach(Attach { selector: letter.into(), ..attach }).unwrap();
        Self { id, letter: letter.into(), bookmark: Bookmark::default() }
    }

    /// Claims until nothing is on offer. Returns how many messages it had to read.
    fn look(&mut self, it: &mut Driver) -> usize {
        let mut read = 0;
        while let Some(mut offer) = it.machine.offer(self.id, &mut self.bookmark).unwrap() {
            for slice in &offer.slices {
                read += slice.positions.len();
                let each = (slice.first_offset..).zip(&slice.positions);
                let matches = each
                    .filter(|(_, at)| it.bodies[&(slice.index, **at)].starts_with(&self.letter));
                offer.claim.offsets.extend(matches.map(|(offset, _)| offset));
            }
            let Ok(Reply::Offset(end)) = it.run(Verb::Claim(offer.claim.clone())) else {
                panic!("no offset")
            };
            self.bookmark = offer.bookmark(self.bookmark, end);
        }
        read
    }
}

#[test]
fn what_a_selector_passes_over_stays_for_others_and_is_not_read_again() {
    let mut it = Driver::new();
    it.send("q", "a1 b1 a2 a3 b2");
    let mut picky = Picky::attach(&mut it, from_queue("q", 2), "a");
    picky.look(&mut it);
    assert_eq!(it.got(picky.id), "a1 a2");
    it.ack(picky.id, [0]);
    picky.look(&mut it);
    it.ack(picky.id, [1]);
    picky.look(&mut it);
    it.send("q", "b3");
    assert_eq!((picky.look(&mut it), it.got(picky.id)), (1, "a3".into()));
    let plain = it.attach(from_queue("q", 10)).unwrap();
    assert_eq!(it.got(plain), "b1 b2 b3");
    it.detach(picky.id);
    assert_eq!(it.got(plain), "a3'");
}

#[test]
fn a_returned_message_is_offered_again_and_a_stale_claim_takes_nothing() {
    let mut it = Driver::new();
    it.send("q", "a1 b1");
    let [mut one, mut two] = [(); 2].map(|()| Picky::attach(&mut it, from_queue("q", 5), "a"));
    let mut stale = it.machine.offer(two.id, &mut Bookmark::default()).unwrap().unwrap().claim;
    one.look(&mut it);
    stale.offsets.push(0);
    it.run(Verb::Claim(stale)).unwrap();
    two.look(&mut it);
    assert_eq!((it.got(one.id), it.got(two.id)), ("a1".into(), String::new()));
    it.detach(one.id);
    two.look(&mut it);
    assert_eq!(it.got(two.id), "a1'");
}

#[test]
fn a_subscriptions_selector_moves_its_cursor_past_the_rest() {
    let mut it = Driver::new();
    it.create(Kind::Topic, "t", "partitions=2").unwrap();
    let mut picky = Picky::attach(&mut it, durable("t", "s"), "a");
    it.send("t", "b1 a1 b2 b3");
    picky.look(&mut it);
    it.settle(picky.id, Settle { nack: tags([0]), ..Settle::default() }).unwrap();
    it.ack(picky.id, [1]);
    assert_eq!((it.got(picky.id), it.show("t").subscriptions[0].lag), ("a1 a1'".into(), 0));
    it.detach(picky.id);
    assert!(it.attach(durable("t", "s")).unwrap_err().message.contains("selector"));
}

#[test]
fn picky_and_plain_consumers_together_take_each_message_once() {
    for seed in 0..5 {
        let (mut random, mut it) = (fastrand::Rng::with_seed(seed), Driver::new());
        let mut pickies =
            ["a", "a", "b"].map(|letter| Picky::attach(&mut it, from_queue("q", 4), letter));
        let (mut sent, mut acked) = (Vec::new(), Vec::new());
        for step in 0..150 {
            let words: Vec<_> =
                (0..3).map(|n| format!("{}{step}.{n}", random.char('a'..='c'))).collect();
            it.send("q", &words.join(" "));
            sent.extend(words);
            let picky = &mut pickies[random.usize(..3)];
            picky.look(&mut it);
            let plain =
                it.attach(Attach { limit: Some(random.u64(0..3)), ..from_queue("q", 2) }).unwrap();
            for consumer in [picky.id, plain] {
                let (good, bad): (Vec<_>, Vec<_>) =
                    it.take(consumer).into_iter().partition(|_| random.bool());
                assert!(
                    consumer == plain || good.iter().all(|it| it.body.starts_with(&picky.letter))
                );
                let (ack, nack) =
                    (tags(good.iter().map(|it| it.tag)), tags(bad.iter().map(|it| it.tag)));
                it.settle(consumer, Settle { ack, nack, ..Settle::default() }).unwrap();
                acked.extend(good.into_iter().map(|it| it.body));
            }
            it.detach(plain);
        }
        it.open_session();
        let last = it.attach(from_queue("q", 1000)).unwrap();
        acked.extend(it.take(last).into_iter().map(|it| it.body));
        acked.sort();
        sent.sort();
        assert_eq!(acked, sent, "seed {seed}");
    }
}
