//! Cuts the module of closures' primitives into pieces that the host can paste into a kernel.
//!
//! They go in one file. A line `// shared NAME` opens a table or a function of libdevice's, which comes before anything
//! that uses it. A line `// piece NAME` opens a primitive's statements, which make one block.

use crate::module::{BANNER, without_blanks_or_comments};
use anyhow::{Context, Result, ensure};
use regex_lite::Regex;
use std::collections::BTreeMap;

/// Of the family, and of its file.
pub const NAME: &str = "primitives";

pub fn cut(module: &str) -> Result<String> {
    // Labels and local arrays are numbered by their function's place in the module.
    let text = without_blanks_or_comments(module);
    let text = Regex::new(r"\$L__BB\d+_")?.replace_all(&text, "L");
    let text = Regex::new(r"__local_depot\d+")?.replace_all(&text, "depot");
    ensure!(!text.contains("_ZN"), "a primitive has a call or a constant of its own; inline it");

    let starts = Regex::new(r"(?m)^\.(?:visible \.entry|func|global) ")?;
    let starts: Vec<usize> = starts.find_iter(&text).map(|found| found.start()).chain([text.len()]).collect();
    let (entry, shared) = (Regex::new(r"^\.visible \.entry (\w+)\(\)\n")?, Regex::new(r"__\w+")?);
    let [mut tables, mut functions, mut pieces] = [(); 3].map(|()| BTreeMap::new());
    for item in starts.windows(2).map(|ends| &text[ends[0]..ends[1]]) {
        if let Some(head) = entry.captures(item) {
            pieces.insert(format!("piece {}", &head[1]), without_returns(&item[head[0].len()..])?);
        } else if item.contains('{') {
            let name = shared.find(item).with_context(|| format!("cannot name {item}"))?.as_str();
            let kind = if item.starts_with(".func") { &mut functions } else { &mut tables };
            kind.insert(format!("shared {name}"), item.to_owned());
        }
    }
    let sections = tables.into_iter().chain(functions).chain(pieces);
    Ok(sections.fold(BANNER.to_owned(), |file, (title, text)| format!("{file}// {title}\n{text}")))
}

/// Where a primitive would return, it must go on to the next.
fn without_returns(block: &str) -> Result<String> {
    let statements = block.strip_suffix("}\n").context("a primitive's block is not closed")?;
    Ok(match statements.strip_suffix("ret;\n") {
        Some(straight) if !straight.contains("ret;") => format!("{straight}}}\n"),
        _ => statements.replace("ret;", "bra.uni done;") + "done:\n}\n",
    })
}

/// A skeleton, or the module of primitives, in a form that `ptxas` can check.
pub fn with_placeholders_declared(ptx: &str) -> Result<String> {
    let opening = Regex::new(r"(?s)\.entry .*?\{\n")?;
    let declared = opening.replace_all(ptx, "${0}.reg .b32 %take32,%give32;\n.reg .b64 %take64,%give64;\n");
    Ok(declared.replace("[%number]", "[%take64]"))
}

#[cfg(test)]
mod tests {
    use super::cut;

    #[test]
    fn pieces_follow_what_they_share_and_do_not_return() {
        let module = ".version 8.4\n.func __slow\n(\n)\n;\n.global .b8 __table[1] = {1};\n\
            .visible .entry b()\n{\n@p bra $L__BB7_1;\nret;\n$L__BB7_1:\nret;\n}\n\
            .visible .entry a()\n{\nmov.b32 %r1, %take32;\nret;\n}\n.func __slow()\n{\nret;\n}\n";
        let expected = "// shared __table\n.global .b8 __table[1] = {1};\n// shared __slow\n.func __slow()\n{\nret;\n}\n\
            // piece a\n{\nmov.b32 %r1,%take32;\n}\n\
            // piece b\n{\n@p bra L1;\nbra.uni done;\nL1:\nbra.uni done;\ndone:\n}\n";
        assert_eq!(cut(module).unwrap().split_once('\n').unwrap().1, expected);
    }
}
