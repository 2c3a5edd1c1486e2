//! The register under crashes and damage.

use super::memory_disk::{Fault, MemoryDisk};
use crate::{Found, Register};

fn open(disk: &MemoryDisk) -> (Register, Found<Vec<u8>>) {
    Register::open_in(disk.folder(), "vote").unwrap()
}

fn holding_new_after_old() -> MemoryDisk {
    let disk = MemoryDisk::new(1);
    let (mut register, found) = open(&disk);
    assert_eq!(found, Found::Missing);
    register.store(b"old").and_then(|()| register.store(b"new")).unwrap();
    disk
}

#[test]
fn damage_to_one_copy_is_mended_and_never_brings_back_an_older_value() {
    let disk = holding_new_after_old();
    for at in 0..disk.content("vote.a").len() {
        for name in ["vote.a", "vote.b"] {
            disk.edit(name, |bytes| bytes[at] ^= 0x80);
            let (register, found) = open(&disk);
            assert_eq!((found, register.mended()), (Found::Here(b"new".to_vec()), Some(name)));
        }
    }
}

#[test]
fn two_bad_copies_are_not_taken_for_a_value_never_stored() {
    let disk = holding_new_after_old();
    disk.delete("vote.a");
    disk.edit("vote.b", Vec::clear);
    assert_eq!(open(&disk).1, Found::Damaged);
}

#[test]
fn an_interrupted_store_leaves_the_old_or_the_new_value_for_good() {
    let values = [vec![1; 200], vec![2; 4096]];
    for seed in 0..2000 {
        let (disk, mut random) = (MemoryDisk::new(seed), fastrand::Rng::with_seed(seed));
        let mut register = open(&disk).0;
        disk.fail_in(random.usize(..20), if random.bool() { Fault::Crash } else { Fault::Error });
        let stored = values.iter().take_while(|value| register.store(value).is_ok()).count();
        disk.state().fault = None;
        disk.state().crashed = false;
        if random.bool() {
            disk.cut_power();
        }

        let found = open(&disk).1;
        let states =
            [Found::Missing, Found::Here(values[0].clone()), Found::Here(values[1].clone())];
        assert!(states.iter().skip(stored).take(2).any(|state| *state == found), "seed {seed}");
        disk.cut_power();
        assert_eq!(open(&disk).1, found, "seed {seed}");
    }
}
