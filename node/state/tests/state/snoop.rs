use holdfast_client::proto::Code;

use crate::driver::*;

#[test]
fn a_snooper_sees_what_flagged_destinations_accept_and_nothing_is_kept() {
    let mut it = Driver::new();
    it.policy("seen.#", "snoop=on").unwrap();
    it.send("seen.q", "early");
    let snooper = it.consume("SNOOP", 1);
    it.send("unseen", "no");
    it.send_all("seen.q", [delayed("a", SECOND), expiring("b", 1)]);
    it.pass(SECOND);
    it.ack(snooper, [0]);
    assert_eq!(it.got(snooper), "a b");
    it.detach(snooper);
    it.send("seen.q", "late");
    ["seen.q", "unseen"].into_iter().for_each(|name| it.drain(name));
    it.pass(0);
    assert_eq!((it.on_disk(), it.fates("a").len()), (String::new(), 1));
}

#[test]
fn a_slow_snooper_misses_the_oldest_and_refuses_no_producer() {
    let mut it = Driver::new();
    it.defaults("snoop=on max-messages=1").unwrap();
    it.policy("q", "max-messages=none").unwrap();
    it.consume("SNOOP", 1);
    for _ in 0..3 {
        assert_eq!(it.send_all("q", vec![message("a"); 4000]).exceptions, []);
    }
    assert_eq!((it.show("SNOOP").messages, it.missed[0].end_offset), (10_000, 2000));
}

#[test]
fn snoop_takes_no_sends_and_no_durable_subscriptions() {
    for auto_create in ["on", "park"] {
        let mut it = Driver::new();
        it.defaults(&format!("auto-create={auto_create}")).unwrap();
        assert!(it.send("SNOOP", "a").refusal.is_some());
        assert_eq!(it.attach(durable("SNOOP", "s")).unwrap_err().code(), Code::Invalid);
        it.consume("SNOOP", 1);
        assert!(it.send("SNOOP", "a").refusal.is_some());
    }
}
