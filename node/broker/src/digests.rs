//! This node's digests of its state at recent Verify entries, worked out in the background.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use holdfast_replication::Replica;
use holdfast_state::{
    View,
    format::{DigestAnswer, DigestQuestion, digest_answer::Answer},
};
use parking_lot::Mutex;
use prost::Message;

/// The digests kept, and those being worked on at once.
const KEPT: usize = 16;
const AT_ONCE: usize = 4;
/// Nobody still waits for the digest at an entry this old, which a node meets while catching up.
const STALE_MS: u64 = 60_000;

#[derive(Default)]
pub struct Digests(Mutex<BTreeMap<u64, Answer>>);

impl Digests {
    /// Called from `apply`, before reclaim can learn of anything later than the view.
    pub fn start(self: &Arc<Self>, index: u64, time_ms: u64, view: View, replica: &Replica) {
        let mut answers = self.0.lock();
        while answers.len() >= KEPT
            && let Some(oldest) =
                answers.iter().find(|(_, answer)| !is_busy(answer)).map(|(&index, _)| index)
        {
            answers.remove(&oldest);
        }
        if replica.now_ms() > time_ms + STALE_MS {
            return;
        }
        if answers.values().filter(|answer| is_busy(answer)).count() >= AT_ONCE {
            answers.insert(index, Answer::Absent("it is busy with earlier verifications".into()));
            return;
        }
        let (digests, replica, pin) = (self.clone(), replica.clone(), replica.pin());
        let work = std::thread::Builder::new().name("digest".into()).spawn(move || {
            let digest = view.digest(|index, positions| replica.read_local(index, positions));
            drop(pin);
            digests.0.lock().insert(
                index,
                digest.map_or_else(|error| Answer::Absent(error.to_string()), Answer::Digest),
            );
        });
        answers.insert(
            index,
            work.map_or_else(|error| Answer::Absent(error.to_string()), |_| Answer::Busy(true)),
        );
    }

    pub fn answer(&self, question: Bytes, applied: Option<u64>) -> Bytes {
        let answer = DigestQuestion::decode(question).map(|DigestQuestion { index }| {
            match self.0.lock().get(&index) {
                Some(answer) => answer.clone(),
                None if applied < Some(index) => Answer::Behind(true),
                None => Answer::Skipped(true),
            }
        });
        DigestAnswer { answer: answer.ok() }.encode_to_vec().into()
    }
}

fn is_busy(answer: &Answer) -> bool {
    matches!(answer, Answer::Busy(_))
}
