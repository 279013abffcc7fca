//! The comparison that ends a run.

use std::collections::BTreeMap;

/// The column that the others are compared with.
const REFERENCE: &str = "fused";

/// Microseconds, by workload and configuration.
#[derive(Default)]
pub struct Table {
    columns: Vec<String>,
    rows: BTreeMap<String, BTreeMap<String, f64>>,
}

impl Table {
    pub fn insert(&mut self, row: &str, column: &str, microseconds: f64) {
        let cells = self.rows.entry(row.to_owned()).or_default();
        if !self.columns.iter().any(|known| known == column) {
            // It follows the columns that this row has filled so far.
            let position = self.columns.iter().rposition(|known| cells.contains_key(known)).map_or(0, |last| last + 1);
            self.columns.insert(position, column.to_owned());
        }
        cells.insert(column.to_owned(), microseconds);
    }

    pub fn print(&self, note: &str) {
        if self.rows.is_empty() {
            return;
        }
        println!();
        self.print_line("microseconds", |column| Some(column.to_owned()));
        for (row, cells) in &self.rows {
            self.print_line(row, |column| {
                cells.get(column).map(|&time| format!("{time:.0$}", if time < 10.0 { 3 } else { 1 }))
            });
        }
        self.print_line("time / fused, geomean", |column| self.mean_ratio(column).map(|ratio| format!("{ratio:.2}x")));
        println!("\n{note}");
    }

    fn print_line(&self, title: &str, cell: impl Fn(&str) -> Option<String>) {
        print!("{title:22}");
        for column in &self.columns {
            print!("  {:>1$}", cell(column).as_deref().unwrap_or("-"), column.len().max(9));
        }
        println!();
    }

    fn mean_ratio(&self, column: &str) -> Option<f64> {
        let ratios = self.rows.values().filter_map(|cells| Some(cells.get(column)? / cells.get(REFERENCE)?));
        let logarithms: Vec<f64> = ratios.map(f64::ln).collect();
        let is_comparable = !logarithms.is_empty() && !column.starts_with("compile");
        is_comparable.then(|| (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
    }
}
