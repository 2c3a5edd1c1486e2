//! Reads: what they touch, and what they say about damage.

use super::rig::*;
use crate::{Found, Options, Outline, Record, Salvage, store::Source};

#[test]
fn damage_to_one_part_spares_the_others() {
    let rig = Rig::sealed(0..2);
    rig.flip(1, IN_PART_1);
    assert_eq!(rig.get(1), Found::Damaged);
    assert_eq!(
        rig.read_parts(1, &[2, 1, 9], Source::Fastest).unwrap(),
        [Found::Here(part(1, 2)), Found::Damaged, Found::Missing]
    );
}

#[test]
fn salvage_returns_whatever_is_intact() {
    let rig = Rig::sealed(0..3);
    [(0, IN_PART_1), (1, IN_TABLE), (2, IN_FRAME)].iter().for_each(|it| rig.flip(it.0, it.1));
    assert_eq!(
        [0, 1, 2].map(|index| rig.salvage(index).unwrap()),
        [
            Some(Salvage { record: thinned(0, &[0, 2]), damaged: Some(vec![1]), whole: true }),
            Some(Salvage { record: thinned(1, &[]), damaged: None, whole: true }),
            None
        ]
    );
}

#[test]
fn a_few_parts_or_an_outline_are_read_without_the_rest_of_the_record() {
    let rig = Rig::with(OPTIONS);
    let parts = (0..10).map(|position| (position, vec![position as u8; 10_000])).collect();
    rig.write([Record { parts, ..record(0) }]);
    rig.disk.state().bytes_read = 0;
    let found = rig.read_parts(0, &[1, 8], Source::Fastest).unwrap();
    assert_eq!(found, [1, 8].map(|fill| Found::Here(vec![fill; 10_000].into())));
    let lengths = (0..10).map(|position| (position, 10_000)).collect();
    assert_eq!(rig.outline(0).unwrap(), Found::Here(Outline { label: [1; 32], lengths }));
    assert!(rig.disk.state().bytes_read < 21_000);
}

#[test]
fn the_cache_does_not_hide_damage_from_a_scrub() {
    let rig = Rig::with(Options { cache_bytes: 1 << 20, ..OPTIONS });
    rig.write([record(0)]);
    rig.flip(0, IN_PART_1);
    rig.assert_whole([0]);
    assert_eq!(rig.read(0, Source::Files).unwrap(), Found::Damaged);
}

#[test]
fn an_index_damaged_anywhere_is_rebuilt() {
    let rig = Rig::sealed(0..4);
    let name = &rig.disk.names(".idx")[0];
    let intact = rig.disk.content(name);
    for at in 0..=intact.len() {
        match at {
            _ if at == intact.len() => rig.disk.delete(name),
            _ if at % 2 == 0 => rig.disk.edit(name, |bytes| bytes[at] ^= 1),
            _ => rig.disk.edit(name, |bytes| bytes.truncate(at)),
        }
        for index in 0..4 {
            assert_eq!(rig.read(index, Source::Files).unwrap(), Found::Here(record(index)));
        }
        rig.upkeep().unwrap();
        assert_eq!(rig.disk.content(name), intact);
    }
}

#[test]
fn a_bad_sector_costs_only_the_records_on_it() {
    let mut rig = Rig::with(Options { segment_bytes: 1 << 20, ..OPTIONS });
    rig.write((0..100).map(record));
    rig.close().unwrap();
    rig.disk.wear_out(&rig.place(0).0, 9000..9001);
    let on_block = |offset: usize| (offset - 16) as u64 / RECORD_BYTES as u64;
    assert_eq!(rig.restart(), damaged(on_block(8192)..on_block(12287) + 1));
}

#[test]
fn files_altered_from_outside_are_reported_once() {
    let mut rig = Rig::holding(0..14);
    rig.upkeep().unwrap();
    rig.assert_whole(0..14);
    assert_eq!(rig.check_files().unwrap(), []);

    let (name, offset) = rig.place(6);
    rig.disk.edit(&name, |bytes| bytes.truncate(offset));
    [13, 0].iter().for_each(|index| rig.disk.delete(&rig.place(*index).0));
    assert_eq!(rig.check_files().unwrap(), [0..4, 4..8, 12..14]);
    assert_eq!(rig.check_files().unwrap(), []);
    assert_eq!([0, 6, 13].map(|index| rig.get(index)), [const { Found::Missing }; 3]);

    rig.write([record(14)]);
    assert_eq!(rig.restart().damaged, [0..4, 6..8, 12..14]);
}
