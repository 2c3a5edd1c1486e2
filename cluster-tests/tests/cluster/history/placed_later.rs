//! Transactional, large, scheduled and dead-lettered messages, as history and the offline tools
//! show them.

use holdfast_cluster_tests::harness::{Cli, Cluster, Options, wait_until};

use super::*;
use crate::{
    client::connect,
    large::{LARGE_LINES, send_large},
    lines::peek,
};

#[tokio::test(flavor = "multi_thread")]
async fn what_was_committed_is_found_replayed_and_recovered_and_what_was_rolled_back_never_is() {
    let cluster = Cluster::start();
    cluster.cli("queue create orders --journaling on").ok();
    let client = connect(&cluster).await;
    let [mut committed, mut rolled_back, mut open] = [(); 3].map(|()| client.transaction());
    for (transaction, body) in
        [(&mut committed, "committed"), (&mut rolled_back, "rolled back"), (&mut open, "open")]
    {
        transaction.send("orders", body).await.unwrap();
        transaction.flush().await.unwrap();
    }
    cluster.cli("send orders plain").ok();
    send_large(&cluster, "scans", "");
    cluster.cli("send reminders due --delay 200ms").ok();
    cluster.cli("send reminders distant --delay 1h").ok();
    cluster.fail_over();
    let id = committed.commit().await.unwrap()[0].id;
    rolled_back.rollback().await.unwrap();
    assert_eq!(consume(&cluster, "orders", 1) + &consume(&cluster, "reminders", 1), "plain\ndue\n");
    cluster.cli("receive orders --count 1 --settle reject").ok();
    wait_until("the dead letter", || cluster.held("queue", "orders") == 0);

    let large = lines("scans", 0..LARGE_LINES) + "\n";
    let orders = search(&cluster, "--destination orders");
    let mut fates: Vec<_> = each(&orders, "body").into_iter().zip(each(&orders, "fate")).collect();
    fates.sort_unstable();
    assert_eq!(fates, [("committed", "dead-lettered"), ("plain", "acked")]);
    assert_eq!(each(&search(&cluster, "--destination reminders"), "body"), ["due"]);
    let exported = cluster.cli("history export --destination scans").ok();
    cluster.cli("send exported --jsonl").stdin(exported).ok();
    assert!(consume(&cluster, "exported", 1) == large, "the exported message differs");
    let stays = cluster.cli(&format!("history trace {id}")).json_lines();
    let stay_in = |name: &str| stays.iter().find(|stay| stay["destination"] == name).unwrap();
    assert_eq!(each(list(&stay_in("orders")["events"]), "step").last(), Some(&"dead-lettered"));
    assert_eq!(stay_in("DLQ")["origin"]["reason"], "rejected");
    assert_eq!(cluster.cli("history trace --destination orders").json_lines().len(), 2);
    cluster.cli("queue create again").ok();
    cluster.cli("history replay --destination orders --to again --yes --wait").ok();
    assert_eq!(each(&cluster.cli("queue peek again").json_lines(), "body"), each(&orders, "body"));
    cluster.verify();

    let folder = cluster.leader().data_dir();
    let print = |flags: &str| Cli::new(&format!("data print {flags} --journal")).arg(&folder);
    wait_until("the outcomes to be exported", || {
        print("--destination again").run().stdout.lines().count() == 2
    });
    cluster.kill_all();
    let printed = print("--destination orders").json_lines();
    assert_eq!(printed.len(), 2, "{printed:?}");
    assert!(orders.iter().all(|found| printed.contains(found)), "{printed:?}");
    assert_eq!(print("--destination scans").json()["size"], large.len() - 1);
    assert!(!print("--in-doubt").ok().contains("rolled back"));

    let new = Options { nodes: 1, ..Options::default() }.prepare();
    Cli::new("data recover --journal")
        .arg(&folder)
        .arg("--target")
        .arg(new.nodes()[0].data_dir())
        .ok();
    new.start_all();
    assert_eq!([peek(&new, "orders"), peek(&new, "DLQ")], ["plain\n", "committed\n"]);
    assert!(consume(&new, "scans", 1) == large, "the large message differs");
    assert_eq!(consume(&new, "reminders", 1), "due\n");
    assert_eq!(new.cli("queue peek reminders --scheduled").ok(), "distant\n");
    new.verify();
}
