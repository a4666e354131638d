//! Fills in the tables of a page. Each follows a comment: `<!-- summary -->`, `<!-- rows: GROUP, GROUP -->`, or
//! `<!-- worst -->` for the blind test's worst rows.

use super::{BLIND, FAMILIES, Row, geometric_mean};
use anyhow::{Result, ensure};
use std::fmt::Write;

pub fn refill(page: &str, rows: &[Row]) -> Result<String> {
    let (mut lines, mut refilled) = (page.lines().peekable(), String::new());
    while let Some(line) = lines.next() {
        writeln!(refilled, "{line}")?;
        let groups = line.strip_prefix("<!-- rows: ").and_then(|rest| rest.strip_suffix(" -->"));
        refilled += &match groups {
            Some(groups) => of_groups(&groups.split(", ").collect::<Vec<_>>(), rows)?,
            None if line == "<!-- summary -->" => summary(rows)?,
            None if line == "<!-- worst -->" => worst(rows)?,
            None => continue,
        };
        while lines.next_if(|old| old.starts_with('|')).is_some() {}
    }
    Ok(refilled)
}

fn summary(rows: &[Row]) -> Result<String> {
    let mut table = String::from("| Group | Rows | Worst | Geometric mean | Best |\n|---|--:|--:|--:|--:|\n");
    for family in &FAMILIES {
        let mut ratios = family.ratios(rows)?;
        ratios.sort_by(f64::total_cmp);
        let (count, mean) = (ratios.len(), geometric_mean(&ratios));
        let (worst, best) = (ratios[0], ratios[count - 1]);
        writeln!(table, "| {} | {count} | {worst:.2} | {mean:.2} | {best:.2} |", family.label)?;
    }
    Ok(table)
}

struct Column {
    heading: &'static str,
    cell: fn(&Row) -> Option<String>,
}

const COLUMNS: [Column; 4] = [
    Column { heading: "Time (us)", cell: |row| Some(format!("{:.1}", row.time)) },
    Column { heading: "Rate", cell: |row| Some(row.rate.clone()).filter(|rate| !rate.is_empty()) },
    Column { heading: "Peer (us)", cell: |row| row.peer_time.map(|time| format!("{time:.1}")) },
    Column { heading: "Ratio", cell: |row| row.ratio().map(|ratio| format!("{ratio:.2}")) },
];

fn of_groups(groups: &[&str], rows: &[Row]) -> Result<String> {
    table(groups, rows.iter().filter(|row| groups.contains(&row.group.as_str())).collect())
}

fn worst(rows: &[Row]) -> Result<String> {
    const SHOWN: usize = 10;
    let mut ranked = Vec::from_iter(rows.iter().filter(|row| row.group == BLIND));
    let ratio = |row: &Row| row.ratio().unwrap_or(f64::INFINITY);
    ranked.sort_by(|one, other| ratio(one).total_cmp(&ratio(other)));
    ranked.truncate(SHOWN);
    table(&[BLIND], ranked)
}

/// It has only the columns that some row fills.
fn table(groups: &[&str], rows: Vec<&Row>) -> Result<String> {
    ensure!(!rows.is_empty(), "there are no results for {groups:?}");
    let columns: Vec<&Column> =
        COLUMNS.iter().filter(|column| rows.iter().any(|row| (column.cell)(row).is_some())).collect();
    let headings: Vec<&str> = columns.iter().map(|column| column.heading).collect();
    let mut table = format!("| Row | {} |\n|---|{}\n", headings.join(" | "), "--:|".repeat(columns.len()));
    for row in rows {
        let group = if groups.len() > 1 { format!("{} ", row.group) } else { String::new() };
        let cells: Vec<String> =
            columns.iter().map(|column| (column.cell)(row).unwrap_or_default()).collect();
        writeln!(table, "| {group}{} | {} |", row.name, cells.join(" | "))?;
    }
    Ok(table)
}
