use sayso_bounds::{Decimal, Fact, FactKind, Money};

use crate::samples::{at, money};

fn amount(text: &str) -> Money {
    text.parse().unwrap()
}

#[test]
fn money_prints_every_digit_that_it_has() {
    let cases = [
        ("1000 USD", "1,000.00 USD"),
        ("0.1 EUR", "0.10 EUR"),
        ("0 USD", "0.00 USD"),
        ("123456.000001 USD", "123,456.000001 USD"),
    ];
    for (written, printed) in cases {
        assert_eq!(amount(written).to_string(), printed);
    }
}

#[test]
fn money_refuses_what_it_cannot_hold_exactly() {
    for text in [
        "-1 USD",
        "1,50 EUR",
        "1_0 USD",
        "1e3 USD",
        ". USD",
        "1 usd",
        "1",
        "0.0000001 USD",
        "1000000000000.01 USD",
    ] {
        assert!(text.parse::<Money>().is_err(), "{text}");
    }
    assert!(Money::new(Decimal::NEGATIVE_ONE, "USD").is_err());
    assert!(Money::new(Decimal::MAX, "USD").is_err());
}

#[test]
fn arithmetic_is_exact_or_refused() {
    assert_eq!(amount("0.10 USD").checked_mul(3), Some(amount("0.3 USD")));
    assert_eq!(amount("0.10 USD").checked_add(&amount("0.2 USD")), Some(amount("0.3 USD")));
    assert_eq!(amount("1 USD").checked_add(&amount("1 EUR")), None);
    for quantity in [0, 1_000_000_000_001, u64::MAX] {
        assert_eq!(amount("1 USD").checked_mul(quantity), None);
    }
    let exceeds = |text| amount(text).exceeds(&amount("200 USD"));
    assert_eq!(["200 USD", "200.01 USD", "1 EUR"].map(exceeds), [false, true, true]);
}

#[test]
fn facts_are_built_from_text() {
    assert_eq!(FactKind::Money.parse(&["0.1 USD", "0.2 USD"]), Ok(money("0.3 USD")));
    assert_eq!(FactKind::Count.parse(&["2", "3"]), Ok(Fact::Count(5)));
    assert_eq!(FactKind::Flag.parse(&["true", "false"]), Ok(Fact::Flag(true)));
    let time = "2027-01-04T12:00:00Z";
    assert_eq!(FactKind::Times.parse(&[time]), Ok(Fact::Times(vec![at(time)])));
    for count in ["0", "-1", "+1", "010", "1.5", "1000000000001", ""] {
        assert!(FactKind::Count.parse(&[count]).is_err(), "{count}");
    }
    assert!(FactKind::Flag.parse(&["true", "yes"]).is_err());
    assert!(FactKind::Money.parse(&["1 USD", "1 EUR"]).is_err());
    for kind in [FactKind::Money, FactKind::Count, FactKind::Flag] {
        assert!(kind.parse(&[""; 0]).is_err());
    }
}
