//! Joins a skeleton and the primitives of a body into one module of PTX. Every instruction in it comes from those.
//!
//! A body's register `n` is `%narrow{n}` or `%wide{n}`, whichever has the width of the placeholder that it replaces.
//! Each primitive is a block, so its own registers and labels clash with none outside it.

use std::collections::HashMap;
use std::fmt::Write;
use warpfold_kernels::closure::interpreter::{Body, Input};
use warpfold_kernels::closure::primitives::Function;
use warpfold_kernels::closure::slot::register::FIRST_NUMBER;

/// The sections of the file of primitives, whose format `xtask/src/primitives.rs` describes.
pub struct Library {
    /// Tables and functions. Each comes before those that use it.
    shared: Vec<Shared>,
    pieces: HashMap<String, String>,
}

struct Shared {
    name: String,
    text: String,
}

impl Library {
    pub fn new(file: &str) -> Self {
        let mut library = Self { shared: Vec::new(), pieces: HashMap::new() };
        for (title, text) in file.split("// ").filter_map(|section| section.split_once('\n')) {
            match title.split_once(' ') {
                Some(("shared", name)) => {
                    library.shared.push(Shared { name: name.into(), text: text.into() })
                }
                Some(("piece", name)) => _ = library.pieces.insert(name.into(), text.into()),
                _ => {}
            }
        }
        library
    }

    /// The kernel takes the skeleton's parameters, and then the body's numbers if it has any.
    pub fn join(&self, skeleton: &str, body: &Body) -> String {
        let cut = |text: &'_ str, at: Option<usize>| at.unwrap_or_else(|| panic!("not a skeleton:\n{text}"));
        let (header, rest) = skeleton.split_at(cut(skeleton, skeleton.find(".visible .entry")));
        let (parameters, rest) = rest.split_at(cut(rest, rest.find("\n)")));
        let (directives, rest) = rest.split_at(cut(rest, rest.find("{\n")) + 2);
        // The slot follows the last value that the skeleton hands over.
        let last_given = cut(rest, rest.rfind("%give"));
        let (before, after) = rest.split_at(last_given + cut(rest, rest[last_given..].find('\n')) + 1);

        let mut kernel = parameters.to_owned();
        if body.numbers > 0 {
            _ = write!(kernel, ",\n.param .align 8 .b8 numbers[{}]", 8 * body.numbers);
        }
        let registers = body.registers;
        _ = writeln!(kernel, "{directives}.reg .b32 %narrow<{registers}>;\n.reg .b64 %wide<{registers}>;");
        paste(&mut kernel, before, [], 0..FIRST_NUMBER);
        for place in 0..body.numbers {
            let piece = self.pieces["number"].replace("%number", &format!("numbers+{}", 8 * place));
            paste(&mut kernel, &piece, [], [FIRST_NUMBER + place; 2]);
        }
        for step in &body.steps {
            let (piece, outputs) = (&self.pieces[step.primitive.name], step.primitive.outputs as u32);
            for lane in 0..step.lanes {
                let (inputs, first) =
                    (step.inputs.iter().map(|input| input.in_lane(lane)), step.output + lane * outputs);
                paste(&mut kernel, piece, inputs, first..first + outputs);
            }
        }
        paste(&mut kernel, after, body.results.iter().copied(), []);

        for Shared { name, text } in self.shared.iter().rev() {
            if kernel.contains(name) {
                kernel.insert_str(0, text);
            }
        }
        let needs_sm80 = body.steps.iter().any(|step| step.primitive.function == Function::PackPair);
        (if needs_sm80 { header.replace(".target sm_52", ".target sm_80") } else { header.to_owned() })
            + &kernel
    }
}

/// Appends a `piece`, with its placeholders replaced in order. Panics unless it has one for each input and output.
fn paste(
    kernel: &mut String,
    piece: &str,
    inputs: impl IntoIterator<Item = Input>,
    outputs: impl IntoIterator<Item = u32>,
) {
    const PLACEHOLDER: usize = "take32".len();
    let (mut inputs, mut outputs) = (inputs.into_iter(), outputs.into_iter().map(Input::Shared));
    let mut parts = piece.split('%');
    kernel.extend(parts.next());
    for part in parts {
        let (value, is_wide) = match part.get(..PLACEHOLDER) {
            Some(name @ ("take32" | "take64")) => (inputs.next(), name.ends_with("64")),
            Some(name @ ("give32" | "give64")) => (outputs.next(), name.ends_with("64")),
            _ => {
                kernel.extend(["%", part]);
                continue;
            }
        };
        _ = match value.unwrap_or_else(|| panic!("too many placeholders in:\n{piece}")) {
            Input::Literal(bits) => write!(kernel, "{:#x}", if is_wide { bits } else { bits & 0xffff_ffff }),
            Input::Shared(register) | Input::Lanes(register) => {
                write!(kernel, "%{}{register}", if is_wide { "wide" } else { "narrow" })
            }
        };
        kernel.push_str(&part[PLACEHOLDER..]);
    }
    assert!(inputs.chain(outputs).next().is_none(), "too few placeholders in:\n{piece}");
}
