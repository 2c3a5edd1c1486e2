use crate::driver::*;

#[test]
fn the_digest_names_the_destination_whose_bodies_or_references_differ() {
    let mut it = Driver::new();
    it.send("a", "x");
    let changed = it.send("b", "y").first_id.unwrap().index;
    let read = |it: &mut Driver, flip: u64| {
        it.machine
            .view()
            .unwrap()
            .digest(|index, _| vec![Some(vec![u8::from(index == flip)].into())])
            .unwrap()
            .subjects
    };
    let (sound, flipped) = (read(&mut it, 0), read(&mut it, changed));
    assert_eq!(
        sound.keys().filter(|subject| sound[*subject] != flipped[*subject]).collect::<Vec<_>>(),
        ["queue \"b\""]
    );
    it.attach(from_queue("a", 1)).unwrap();
    assert_ne!(read(&mut it, 0)["queue \"a\""], sound["queue \"a\""]);
}
