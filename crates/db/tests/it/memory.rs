use jiff::Timestamp;
use sayso_db::Memory;

#[test]
fn a_later_insert_lets_go_of_expired_values_and_keeps_the_others() {
    let at = |second| Timestamp::from_second(second).unwrap();
    let memory = Memory::new(100);
    memory.insert("short".into(), 1, at(1030), at(1000));
    memory.insert("long".into(), 2, at(5000), at(1000));
    assert_eq!(memory.get("short"), Some(1));

    memory.insert("new".into(), 3, at(5000), at(1090));
    assert_eq!(["short", "long", "new"].map(|key| memory.get(key)), [None, Some(2), Some(3)]);
}
