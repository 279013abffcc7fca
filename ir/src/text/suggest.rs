//! Errors for unknown names, with the nearest known one.

use crate::Error;
use crate::error::invalid;

/// Names longer than this get no suggestion, which bounds the cost of a comparison.
const MAX_LENGTH: usize = 64;

pub(crate) fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let wanted: Vec<char> = name.to_lowercase().chars().collect();
    let comparable = known.into_iter().filter(|candidate| candidate.len().max(name.len()) <= MAX_LENGTH);
    match comparable.map(|candidate| (edit_distance(&wanted, candidate), candidate)).min() {
        Some((distance, nearest)) if distance <= (wanted.len() + 1) / 3 => {
            invalid!("unknown {what} `{name}`; did you mean `{nearest}`?")
        }
        _ => invalid!("unknown {what} `{name}`"),
    }
}

/// The fewest insertions, deletions, replacements and swaps of neighbours between the two.
fn edit_distance(a: &[char], b: &str) -> usize {
    let b: Vec<char> = b.to_lowercase().chars().collect();
    let mut rows: Vec<Vec<usize>> = vec![(0..=b.len()).collect()];
    for i in 0..a.len() {
        let mut row = vec![i + 1];
        for j in 0..b.len() {
            let mut fewest = (rows[i][j] + usize::from(a[i] != b[j])).min(rows[i][j + 1] + 1).min(row[j] + 1);
            if i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j] {
                fewest = fewest.min(rows[i - 1][j - 1] + 1);
            }
            row.push(fewest);
        }
        rows.push(row);
    }
    rows[a.len()][b.len()]
}
