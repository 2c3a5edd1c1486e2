//! Whatever the files hold, reading ends, does not panic and returns nothing that was not written.

use proptest::{collection::vec, prelude::*, sample::Index};

use super::rig::*;
use crate::{Found, Inspection, Options, Parts, ledger::Ledger};

#[derive(Debug, Clone)]
enum Harm {
    Overwrite(Vec<u8>),
    Insert(Vec<u8>),
    Replace(Vec<u8>),
    /// Valid bytes in the wrong place, as after a misdirected write.
    CopyFrom(Index),
    Truncate,
}

fn harm() -> impl Strategy<Value = Harm> {
    let bytes = || vec(any::<u8>(), 0..400);
    prop_oneof![
        bytes().prop_map(Harm::Overwrite),
        bytes().prop_map(Harm::Insert),
        bytes().prop_map(Harm::Replace),
        any::<Index>().prop_map(Harm::CopyFrom),
        Just(Harm::Truncate),
    ]
}

fn inflict(rig: &Rig, file: Index, at: Index, harm: Harm) {
    let names = rig.disk.names("");
    let harm = match harm {
        Harm::CopyFrom(other) => Harm::Overwrite(rig.disk.content(other.get::<String>(&names))),
        harm => harm,
    };
    rig.disk.edit(file.get::<String>(&names), |bytes| {
        let at = at.index(bytes.len() + 1);
        match harm {
            Harm::Overwrite(new) => {
                bytes[at..].iter_mut().zip(new).for_each(|(old, new)| *old = new)
            }
            Harm::Insert(new) => drop(bytes.splice(at..at, new)),
            Harm::Replace(new) => *bytes = new,
            Harm::Truncate | Harm::CopyFrom(_) => bytes.truncate(at),
        }
    });
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_record_is_read_right_or_reported(
        harms in vec((any::<Index>(), any::<Index>(), harm()), 1..6)
    ) {
        let mut rig = Rig::sealed(0..14);
        rig.purge(purged(5)).unwrap();
        harms.into_iter().for_each(|(file, at, harm)| inflict(&rig, file, at, harm));
        for index in 0..14 {
            prop_assert!(rig.get(index).here().is_none_or(|found| found == record(index)));
        }

        let inspection = Inspection::of(rig.disk.folder(), |_| rig.disk.history()).unwrap();
        let recovery = rig.restart();
        prop_assert_eq!(&inspection.recovery.damaged, &recovery.damaged);
        for index in 0..14 {
            let intact = rig.get(index) == Found::Here(record(index));
            prop_assert_eq!(intact, rig.positions(index).len() == 3);
            let reported = recovery.damaged.iter().any(|range| range.contains(&index));
            prop_assert!(intact != reported || index <= 5 || recovery.bounds_lost);
        }
    }

    #[test]
    fn records_are_found_after_any_amount_of_garbage(
        length in prop_oneof![0..300usize, 32_200..32_800usize, 65_000..65_600usize],
        seed in any::<u64>(),
    ) {
        let mut rig = Rig::with(Options { segment_bytes: 1 << 17, ..OPTIONS });
        let mut garbage = vec![0; length];
        fastrand::Rng::with_seed(seed).fill(&mut garbage);
        let parts = [(0, garbage)].into_iter().collect();
        rig.write([record(0), crate::Record { parts, ..record(1) }, record(2)]);
        rig.close().unwrap();
        rig.flip(1, IN_FRAME);
        prop_assert_eq!(rig.restart(), damaged(1..2));
    }

    #[test]
    fn parts_that_decode_lie_within_their_bytes(
        body in vec(any::<u8>(), 0..8),
        rows in vec([0..4u32, 0..9u32, 0..2u32], 0..4),
        count in prop_oneof![0..4u32, any::<u32>()],
    ) {
        let table = rows.as_flattened().iter().chain([&count]).flat_map(|it| it.to_le_bytes());
        let encoded: Vec<u8> = body.into_iter().chain(table).collect();
        if let Ok(parts) = Parts::decode(encoded.clone().into()) {
            let lengths: usize = parts.lengths().map(|(_, length)| length).sum();
            prop_assert_eq!(lengths + parts.trailer().len(), encoded.len());
            let intact = parts.lengths().all(|(position, _)| parts.get(position).is_ok());
            prop_assert_eq!(parts.verify().is_ok(), intact);
        }
    }

    #[test]
    fn a_ledger_that_decodes_survives_encoding(bytes in vec(prop_oneof![30 => Just(0), 1 => any::<u8>()], 0..200)) {
        if let Ok(ledger) = Ledger::decode(&bytes) {
            prop_assert_eq!(Ledger::decode(&ledger.encode()), Ok(ledger));
        }
    }
}
