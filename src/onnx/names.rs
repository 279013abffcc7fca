//! Lists of names in messages.

/// The names as `'a', 'b'`. Of very many, it shows the first.
pub fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    quoted_up_to(50, names)
}

pub fn quoted_up_to<'a>(most: usize, names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let shown = Vec::from_iter(names.by_ref().take(most).map(|name| format!("'{name}'"))).join(", ");
    match names.count() {
        0 if shown.is_empty() => "none".to_owned(),
        0 => shown,
        others => format!("{shown} and {others} more"),
    }
}
