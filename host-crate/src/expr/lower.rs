//! Turns a trace into the body for one thread tile: all the loads, then the arithmetic, then all the stores. So a
//! thread has every load in flight before it waits for any.

use super::tile::{Access, Spread, Tile};
use super::trace::{Node, Trace, primitive};
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use warpfold_kernels::closure::interpreter::{Body, Input};
use warpfold_kernels::closure::primitives::Function;
use warpfold_kernels::closure::slot::{ARRAYS, register};
use warpfold_kernels::element::DType;
use warpfold_kernels::kernel::Architecture;

/// What fills a skeleton's slot. Every launch looks its kernel up by this, so its hash is worked out only once.
#[derive(PartialEq, Eq)]
pub struct Filling {
    hash: u64,
    pub body: Body,
}

impl Filling {
    pub(super) fn new(body: Body) -> Arc<Self> {
        Arc::new(Self { hash: BuildHasherDefault::<DefaultHasher>::new().hash_one(&body), body })
    }
}

impl Hash for Filling {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

pub fn lower(trace: &Trace, tile: &Tile, architecture: Architecture) -> Arc<Filling> {
    let (usage, registers) = (trace.usage(), register::FIRST_NUMBER + trace.numbers);
    let body = Body { numbers: trace.numbers, registers, steps: Vec::new(), results: Vec::new() };
    let mut lowering = Lowering { tile, architecture, body, row_addresses: HashMap::new() };
    let loaded: [_; ARRAYS] = std::array::from_fn(|array| usage.loads[array].then(|| lowering.load(array)));

    let mut values = Vec::with_capacity(trace.nodes.len());
    for (node, is_live) in trace.nodes.iter().zip(usage.is_live) {
        values.push(match *node {
            _ if !is_live => Input::Literal(0),
            Node::Operand(operand) => match loaded.get(operand) {
                Some(Some(places)) => lowering.unpack(operand, places),
                _ => lowering.positions(operand),
            },
            Node::Number(place) => Input::Shared(register::FIRST_NUMBER + place),
            Node::Literal(bits) => Input::Literal(bits),
            Node::Apply { function, dtype, ref inputs } => {
                lowering.apply(function, dtype, inputs.iter().map(|&input| values[input]).collect())
            }
        });
    }
    for store in &trace.stores {
        let dtype = lowering.spread(store.operand).dtype;
        let copied = match trace.nodes[store.value] {
            Node::Operand(source) if dtype.bytes() == 2 && lowering.spread(source).dtype == dtype => {
                loaded[source].as_ref()
            }
            _ => None,
        };
        lowering.store(store.operand, |lowering, lanes| match copied {
            Some(places) => lowering.move_halves(places, lanes),
            None => lowering.pack(dtype, values[store.value], lanes),
        });
    }
    let mut body = lowering.body;
    for lane in 0..tile.results {
        body.results.extend(trace.terms.iter().map(|&term| values[term].in_lane(lane.min(tile.lanes() - 1))));
    }
    Filling::new(body)
}

/// Where an element lies in the words of a load or a store.
#[derive(Clone, Copy)]
struct Place {
    word: u32,
    shift: u32,
}

impl Place {
    fn of(dtype: DType, element: usize) -> Self {
        let byte = (element * dtype.bytes()) as u32;
        Self { word: byte / 4, shift: byte % 4 * 8 }
    }
}

/// The load and the store that move so many elements.
fn moves(dtype: DType, elements: usize) -> [Function; 2] {
    match elements * dtype.bytes() {
        1 => [Function::Load1, Function::Store1],
        2 => [Function::Load2, Function::Store2],
        4 => [Function::Load4, Function::Store4],
        8 => [Function::Load8, Function::Store8],
        16 => [Function::Load16, Function::Store16],
        bytes => unreachable!("no access has {bytes} bytes"),
    }
}

struct Lowering<'a> {
    tile: &'a Tile,
    architecture: Architecture,
    body: Body,
    /// By operand and row.
    row_addresses: HashMap<[usize; 2], Input>,
}

impl Lowering<'_> {
    fn step(&mut self, function: Function, dtype: DType, inputs: Vec<Input>, lanes: u32) -> u32 {
        self.body.push(primitive(function, dtype), inputs, lanes)
    }

    fn apply(&mut self, function: Function, dtype: DType, inputs: Vec<Input>) -> Input {
        self.body.apply(primitive(function, dtype), inputs, self.tile.lanes())
    }

    fn spread(&self, array: usize) -> Spread {
        self.tile.arrays[array].expect("the tile has each array that the trace uses")
    }

    fn row_address(&mut self, operand: usize, row: u32) -> Input {
        let (first, key) = (Input::Shared(register::address(operand)), [operand, row as usize]);
        if row > 0 && !self.row_addresses.contains_key(&key) {
            let last = Input::Shared(register::LAST_ROW);
            let real_row = self.apply(Function::Min, DType::I32, vec![Input::Literal(row.into()), last]);
            let stride = Input::Shared(register::row_stride(operand));
            let address = self.apply(Function::Advance, DType::U64, vec![first, stride, real_row]);
            self.row_addresses.insert(key, address);
        }
        self.row_addresses.get(&key).copied().unwrap_or(first)
    }

    fn along_row(&mut self, operand: usize, row_address: Input, column: u32) -> Input {
        let stride = Input::Shared(register::column_stride(operand));
        self.apply(Function::Advance, DType::U64, vec![row_address, stride, Input::Literal(column.into())])
    }

    fn address(&mut self, array: usize, &Access { row, column, .. }: &Access) -> Input {
        let row_address = self.row_address(array, row);
        if column == 0 { row_address } else { self.along_row(array, row_address, column) }
    }

    /// Each lane's position on an axis.
    fn positions(&mut self, operand: usize) -> Input {
        let rows: Vec<Input> = (0..self.tile.height).map(|row| self.row_address(operand, row)).collect();
        let first = self.body.registers;
        for row_address in rows {
            (0..self.tile.width).for_each(|column| _ = self.along_row(operand, row_address, column));
        }
        Input::Lanes(first)
    }

    /// Gives the register and the shift of each lane's element.
    fn load(&mut self, array: usize) -> Vec<Place> {
        let (spread, mut places) = (self.spread(array), HashMap::new());
        for access in self.tile.accesses(spread) {
            let ([load, _], address) =
                (moves(spread.dtype, access.lanes.len()), self.address(array, &access));
            let first_word = self.step(load, DType::U64, vec![address], 1);
            for (element, lane) in access.lanes.into_iter().enumerate() {
                let place = Place::of(spread.dtype, element);
                places.insert(lane, Place { word: first_word + place.word, ..place });
            }
        }
        (0..self.tile.lanes()).map(|lane| places[&self.tile.first_alike(spread, lane)]).collect()
    }

    fn unpack(&mut self, array: usize, places: &[Place]) -> Input {
        let (dtype, first) = (self.spread(array).dtype, self.body.registers);
        for &Place { word, shift } in places {
            let high = if dtype.bytes() == 8 { Input::Shared(word + 1) } else { Input::Literal(0) };
            self.step(
                Function::Unpack,
                dtype,
                vec![Input::Shared(word), high, Input::Literal(shift.into())],
                1,
            );
        }
        Input::Lanes(first)
    }

    /// The words of a store of some lanes.
    fn pack(&mut self, dtype: DType, value: Input, lanes: &[u32]) -> [Input; 4] {
        let mut words = [Input::Literal(0); 4];
        if dtype.bytes() == 2 && self.architecture >= Architecture::Sm80 {
            for (word, pair) in words.iter_mut().zip(lanes.chunks(2)) {
                let halves = [pair[0], pair[pair.len() - 1]].map(|lane| value.in_lane(lane));
                *word = self.apply(Function::PackPair, dtype, halves.into());
            }
            return words;
        }
        for (element, &lane) in lanes.iter().enumerate() {
            let Place { word, shift } = Place::of(dtype, element);
            let inputs = vec![value.in_lane(lane), words[word as usize], Input::Literal(shift.into())];
            let packed = self.step(Function::Pack, dtype, inputs, 1);
            for i in 0..dtype.bytes().div_ceil(4) as u32 {
                words[(word + i) as usize] = Input::Shared(packed + i);
            }
        }
        words
    }

    /// The same for halves that are only copied. By way of `f32`, a NaN would lose its sign and its payload.
    fn move_halves(&mut self, places: &[Place], lanes: &[u32]) -> [Input; 4] {
        let mut words = [Input::Literal(0); 4];
        let mut apply = |function, inputs: [Input; 2]| self.apply(function, DType::I32, inputs.into());
        for (element, &lane) in lanes.iter().enumerate() {
            let (from, to) = (&places[lane as usize], Place::of(DType::F16, element));
            let shifted = apply(Function::Shr, [Input::Shared(from.word), Input::Literal(from.shift.into())]);
            let half = apply(Function::BitAnd, [shifted, Input::Literal(u16::MAX.into())]);
            let placed = apply(Function::Shl, [half, Input::Literal(to.shift.into())]);
            words[to.word as usize] = apply(Function::BitOr, [words[to.word as usize], placed]);
        }
        words
    }

    /// `words` gives those of each access, from its lanes.
    fn store(&mut self, array: usize, words: impl Fn(&mut Self, &[u32]) -> [Input; 4]) {
        let spread = self.spread(array);
        for access in self.tile.accesses(spread) {
            let (words, address) = (words(self, &access.lanes), self.address(array, &access));
            let [_, store] = moves(spread.dtype, access.lanes.len());
            self.step(store, DType::U64, [address].into_iter().chain(words).collect(), 1);
        }
    }
}
