//! Numbers and lists in sentences and tables.

/// The text with its control characters escaped, so that a name cannot break a line or steer a terminal.
pub fn printable(text: &str) -> String {
    let shown = |letter: char| match letter {
        '\\' | '"' | '\'' => letter.to_string(),
        _ if letter.is_alphanumeric() => letter.to_string(),
        _ => letter.escape_debug().to_string(),
    };
    text.chars().map(shown).collect()
}

/// As "a, b and c", or with more than `most` as "a, b and 3 more".
pub fn listed(items: &[String], most: usize) -> String {
    match items {
        [] => "nothing".to_owned(),
        [only] => only.clone(),
        [front @ .., last] if items.len() <= most => format!("{} and {last}", front.join(", ")),
        _ => format!("{} and {} more", items[..most].join(", "), items.len() - most),
    }
}

/// The end of a long name says more than its start. A path loses whole parts.
pub fn shortened(name: &str, most: usize) -> String {
    if name.chars().count() <= most {
        return name.to_owned();
    }
    let end = &name[name.char_indices().nth_back(most - 2).map_or(0, |(start, _)| start)..];
    format!("…{}", end.find('/').filter(|&start| start < end.len() / 2).map_or(end, |start| &end[start..]))
}

/// Whole lines, broken between words, and indented by as much as the first one's `lead`.
pub fn wrapped(lead: &str, text: &str, width: usize) -> String {
    let indent = lead.chars().count();
    let (mut lines, mut column) = (lead.to_owned(), indent);
    for word in text.split(' ') {
        if column > indent && column + 1 + word.chars().count() > width {
            lines += &format!("\n{:indent$}", "");
            column = indent;
        } else if column > indent {
            lines.push(' ');
            column += 1;
        }
        lines += word;
        column += word.chars().count();
    }
    lines + "\n"
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub fn bytes(amount: f64) -> String {
    scaled(amount, &[" B", " kB", " MB", " GB", " TB"])
}

pub fn count(amount: f64) -> String {
    scaled(amount, &["", " k", " M", " G", " T"])
}

pub fn seconds(amount: f64) -> String {
    scaled(amount * 1e9, &[" ns", " µs", " ms", " s"])
}

pub fn percent(fraction: f64) -> String {
    if fraction > 0.0 && fraction < 0.005 { "<1%".to_owned() } else { format!("{:.0}%", fraction * 100.0) }
}

/// Three digits, in units that are a thousand apart. The least has no fractions.
fn scaled(mut amount: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while amount.abs() >= 999.5 && unit + 1 < units.len() {
        (amount, unit) = (amount / 1000.0, unit + 1);
    }
    let decimals = if unit == 0 { 0 } else { usize::from(amount.abs() < 99.95) + usize::from(amount.abs() < 9.995) };
    format!("{amount:.decimals$}{}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_keep_their_ends() {
        let names = ["fourteen_chars", "/layer.0/dense/MatMul", "ééééééééééééééé"].map(|name| shortened(name, 14));
        assert_eq!(names, ["fourteen_chars", "…/dense/MatMul", "…ééééééééééééé"]);
    }

    #[test]
    fn numbers_have_three_digits() {
        let amounts = [0.0, 999.0, 1000.0, 9996.0, 999_499.0, 999_600.0, -12_340.0, 5e15];
        let texts = ["0 B", "999 B", "1.00 kB", "10.0 kB", "999 kB", "1.00 MB", "-12.3 kB", "5000 TB"];
        assert_eq!(amounts.map(bytes), texts);
        assert_eq!([35e-9, 1.234e-4, 75.0].map(seconds), ["35 ns", "123 µs", "75.0 s"]);
    }
}
