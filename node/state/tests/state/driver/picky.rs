//! Plays the node of a consumer whose selector is the first letter of a body.

use holdfast_client::proto::Attach;
use holdfast_state::{Bookmark, Offer, Reply, format::command::Verb};

use super::Driver;

pub struct Picky {
    pub id: u64,
    pub letter: String,
    /// How many messages it has had to read.
    read: usize,
    bookmark: Bookmark,
}

impl Picky {
    pub fn attach(it: &mut Driver, attach: Attach, letter: &str) -> Self {
        let id = it.attach(Attach { selector: letter.into(), ..attach }).unwrap();
        Self { id, letter: letter.into(), read: 0, bookmark: Bookmark::default() }
    }

    /// Reads the next offer, and notes its matches.
    pub fn choose(&mut self, it: &Driver) -> Option<Offer> {
        let mut offer = it.machine.offer(self.id, &mut self.bookmark).unwrap()?;
        for slice in &offer.slices {
            self.read += slice.positions.len();
            let each = (slice.first_offset..).zip(&slice.positions);
            let matches =
                each.filter(|(_, at)| it.bodies[&(slice.index, **at)].starts_with(&self.letter));
            offer.claim.offsets.extend(matches.map(|(offset, _)| offset));
        }
        Some(offer)
    }

    /// False if the claim stalled.
    pub fn claim(&mut self, it: &mut Driver, offer: &Offer) -> bool {
        let reply = it.run(Verb::Claim(offer.claim.clone())).unwrap();
        let (Reply::Offset(end) | Reply::Stalled(end)) = reply else { panic!("{reply:?}") };
        self.bookmark = offer.bookmark(self.bookmark, end);
        matches!(reply, Reply::Offset(_))
    }

    /// Claims until nothing is on offer or it stalls. Returns how many messages it had to read.
    pub fn look(&mut self, it: &mut Driver) -> usize {
        let before = self.read;
        while self.choose(it).is_some_and(|offer| self.claim(it, &offer)) {}
        self.read - before
    }
}
