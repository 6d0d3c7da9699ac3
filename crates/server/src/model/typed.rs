//! Numbers and amounts as people type them.

use sayso_bounds::{Decimal, Money};

const MALFORMED: &str = "Write a number in digits, such as 1000 or 19.99.";
/// The zero of each script whose digits phones offer: full-width, Arabic, Persian, Devanagari, Bengali, Thai.
const ZEROS: [char; 6] = ['０', '٠', '۰', '०', '০', '๐'];

fn in_ascii(text: &str) -> String {
    let ascii = |it: char| match it {
        '！'..='～' => char::from_u32(u32::from(it) - 0xfee0),
        '。' | '٫' => Some('.'),
        '٬' | '\'' | '’' => Some(' '),
        _ if it.is_whitespace() => Some(' '),
        _ => ZEROS
            .iter()
            .find_map(|zero| char::from_digit(u32::from(it).checked_sub((*zero).into())?, 10)),
    };
    let is_mark =
        |it: &char| matches!(it, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{feff}');
    text.chars()
        .filter(|it| !is_mark(it))
        .map(|it| ascii(it).unwrap_or(it))
        .collect::<String>()
        .trim()
        .to_owned()
}

/// With a point or a comma for decimals, and thousands set apart or not. `1.000` could be either.
pub fn number(text: &str) -> Result<Decimal, String> {
    let text = in_ascii(text);
    if text.starts_with(['-', '−']) {
        return Err("It must not be negative.".to_owned());
    }
    let last = text
        .rfind(['.', ','])
        .and_then(|at| Some((text.get(..at)?, text.get(at..=at)?, text.get(at + 1..)?)));
    let (whole, fraction) = match last {
        Some((before, mark, after)) if !before.contains(mark) => (before, after),
        _ => (text.as_str(), ""),
    };
    let groups = Vec::from_iter(whole.split(['.', ',', ' ']));
    // India has groups of two before the last.
    let is_grouped = match groups.as_slice() {
        [first, middle @ .., last] => {
            (1..=3).contains(&first.len())
                && middle.iter().all(|it| (2..=3).contains(&it.len()))
                && last.len() == 3
        }
        _ => true,
    };
    let digits = groups.concat();
    let all = [digits.as_str(), fraction].concat();
    if !is_grouped || all.is_empty() || !all.bytes().all(|it| it.is_ascii_digit()) {
        return Err(MALFORMED.to_owned());
    }
    if fraction.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0') {
        let decimals = format!(
            "{whole}.{}",
            fraction.strip_suffix('0').map_or(format!("{fraction}0"), str::to_owned)
        );
        return Err(format!("{text} can be read in two ways. Write {all} or {decimals}."));
    }
    Decimal::from_str_exact(&format!("0{digits}.{fraction}0"))
        .map(|it| it.normalize())
        .map_err(|_| "That number is too long.".to_owned())
}

/// So that [`number`] reads it back.
pub fn written(value: Decimal) -> String {
    let digits = value.normalize().to_string();
    if number(&digits).is_ok() { digits } else { digits + "0" }
}

/// A code of ISO 4217, or else `own`, which an API has named itself.
pub fn currency(text: &str, own: Option<&str>) -> Result<String, String> {
    let code = in_ascii(text).to_uppercase();
    if Money::is_known_currency(&code) || Some(code.as_str()) == own {
        Ok(code)
    } else if code.len() == 3 && code.bytes().all(|it| it.is_ascii_alphabetic()) {
        Err(format!("{code} is not a currency. Give its code, such as USD or EUR."))
    } else {
        Err("Give the currency in three letters, such as USD.".to_owned())
    }
}

/// Like `200 USD` or `eur 19,99`.
pub fn money(text: &str) -> Result<Money, String> {
    let text = in_ascii(text);
    let is_of_code = |it: char| !it.is_ascii_digit() && !".,-".contains(it);
    let digits = text.trim_matches(is_of_code);
    let value = number(digits)?;
    Money::new(value, &currency(&text.replacen(digits, "", 1), None)?)
        .map_err(|why| format!("The amount {why}."))
}

#[cfg(test)]
mod tests {
    use super::{money, number, written};

    #[test]
    fn an_amount_is_read_as_it_was_meant_or_not_at_all() {
        for typed in [
            "1234.5 EUR",
            "1,234.50 eur",
            "1.234,50EUR",
            "EUR 1 234,5",
            "1\u{202f}234,50\u{a0}EUR",
            "1’234.50 EUR",
            "１２３４．５　ＥＵＲ",
            "١٢٣٤٫٥ EUR",
        ] {
            assert_eq!(money(typed).unwrap().to_string(), "1,234.50 EUR", "{typed}");
        }
        for (typed, read) in [
            ("1.000.000", "1000000"),
            ("1,00,000", "100000"),
            ("0.125", "0.125"),
            (".5", "0.5"),
            ("5.", "5"),
            ("1234.567", "1234.567"),
        ] {
            assert_eq!(number(typed).unwrap().to_string(), read);
        }
        for (typed, cause) in [
            ("1.000 USD", "Write 1000 or 1.00."),
            ("1,234 USD", "1234 or 1.2340"),
            ("5 UDS", "not a currency"),
            ("$5", "three letters"),
            ("-5 USD", "in digits"),
            ("1 2 USD", "in digits"),
            ("1e3 USD", "in digits"),
            ("1.2.3 USD", "in digits"),
        ] {
            assert!(money(typed).unwrap_err().contains(cause), "{typed}");
        }
        assert_eq!(number(&written(number("1.2340").unwrap())).unwrap().to_string(), "1.234");
    }
}
