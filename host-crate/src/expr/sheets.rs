//! Turns a trace into the body for a [sheet](crate::native::sheet). It has only the arithmetic, since a native kernel
//! does its own loads and stores.

use super::lower::Filling;
use super::trace::{Node, Trace, primitive};
use std::sync::Arc;
use warpfold_kernels::closure::interpreter::{Body, Input};
use warpfold_kernels::closure::slot::OPERANDS;
use warpfold_kernels::element::DType;

/// How an operand meets the body.
#[derive(Clone, Copy, Default)]
pub struct Port {
    /// `None` for a position on an axis.
    pub dtype: Option<DType>,
    /// The first of the registers that it is loaded into.
    pub load: Option<u32>,
    pub store: Option<Input>,
    /// Whether what is stored is an element of the same type, as it was loaded.
    pub is_copy: bool,
}

/// The body's first registers hold the numbers, and its results are the trace's terms.
pub fn lower_for_sheets(
    trace: &Trace,
    lanes: u32,
    dtype: impl Fn(usize) -> Option<DType>,
) -> (Arc<Filling>, [Port; OPERANDS]) {
    let mut body =
        Body { numbers: trace.numbers, registers: trace.numbers, steps: Vec::new(), results: Vec::new() };
    let mut ports: [Port; OPERANDS] =
        std::array::from_fn(|operand| Port { dtype: dtype(operand), ..Port::default() });
    let mut values = Vec::with_capacity(trace.nodes.len());
    for (node, is_live) in trace.nodes.iter().zip(trace.usage().is_live) {
        values.push(match *node {
            _ if !is_live => Input::Literal(0),
            Node::Operand(operand) => {
                Input::Lanes(*ports[operand].load.get_or_insert_with(|| body.reserve(lanes)))
            }
            Node::Number(place) => Input::Shared(place),
            Node::Literal(bits) => Input::Literal(bits),
            Node::Apply { function, dtype, ref inputs } => body.apply(
                primitive(function, dtype),
                inputs.iter().map(|&input| values[input]).collect(),
                lanes,
            ),
        });
    }
    for store in &trace.stores {
        let is_copy = matches!(trace.nodes[store.value], Node::Operand(source) if dtype(source) == dtype(store.operand));
        ports[store.operand] = Port { store: Some(values[store.value]), is_copy, ..ports[store.operand] };
    }
    body.results = trace.terms.iter().map(|&term| values[term]).collect();
    (Filling::new(body), ports)
}
