use holdfast_client::proto::{Attach, Kind, Settle};
use holdfast_state::{
    Bookmark,
    format::{Change, Command, change, command::Verb},
};

use crate::driver::*;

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

#[test]
fn a_deep_queue_is_read_once_and_after_that_only_what_is_new_or_returned() {
    let mut it = Driver::new();
    (0..10).for_each(|_| _ = it.send_all("q", vec![message("b"); 2000]));
    let mut picky = Picky::attach(&mut it, from_queue("q", 2), "a");
    assert_eq!(picky.look(&mut it), 20_000);
    for tag in [0, 2, 4] {
        it.send("q", "a b");
        assert_eq!(picky.look(&mut it), 2);
        it.nack(picky.id, [tag]);
        assert_eq!(picky.look(&mut it), 1);
        it.ack(picky.id, [tag + 1]);
    }
    assert_eq!(it.got(picky.id), "a a' a a' a a'");
}

#[test]
fn a_claim_takes_nothing_that_its_own_entry_has_purged() {
    let mut it = Driver::new();
    it.send("q", "a");
    let mut picky = Picky::attach(&mut it, from_queue("q", 1), "a");
    let claim = picky.choose(&it).unwrap().claim;
    let purge = Change { verb: Some(change::Verb::Purge(target("q"))), ..Change::default() };
    let mut submission = it.submission(Verb::Change(Box::new(purge)));
    submission.commands.push(Command { verb: Some(Verb::Claim(claim)), ..Command::default() });
    it.entry(Some(submission));
    assert_eq!(it.got(picky.id), "");
}
