//! Modules, launches and tensor maps. A library has one module and one kernel, and one handle serves for all.

use crate::state::{Handle, Object, State, Step, lock};
use std::ffi::{CStr, c_char};
use std::slice;
use std::time::Duration;

const MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;
const CLUSTER_DIMENSION: u32 = 4;
const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;

/// `CUlaunchAttribute`.
#[repr(C)]
struct Attribute {
    id: u32,
    value: [u64; 8],
}

/// `CUlaunchConfig`.
#[repr(C)]
struct Config {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Handle,
    attributes: *const Attribute,
    attribute_count: u32,
}

/// The name or number that follows `directive`.
fn word_after<'a>(ptx: &'a str, directive: &str) -> &'a str {
    ptx.split_once(directive).expect(directive).1.split(['\n', '(', ',']).next().unwrap()
}

impl State {
    fn launch(
        &mut self,
        function: Handle,
        grid: [u32; 3],
        block: [u32; 3],
        shared_bytes: u32,
        stream: Handle,
    ) {
        let Object::Module { kernel, shared_limit } = self.object(function) else { panic!("not a kernel") };
        assert!(shared_bytes <= *shared_limit, "{kernel} has not asked for its shared memory");
        assert!(
            (1..1 << 31).contains(&grid[0]) && grid[1..].iter().all(|blocks| (1..1 << 16).contains(blocks))
        );
        assert!((1..=1024).contains(&block.iter().product::<u32>()));
        *self.numbers.entry("blocks".into()).or_default() += grid[0] as usize;
        self.queue(stream, Step::Launch(function));
    }
}

/// What both kinds of tensor map have.
struct Array {
    data_type: u32,
    rank: u32,
    address: usize,
    extents: *const u64,
    strides: *const u64,
    steps: *const u32,
}

impl Array {
    /// # Safety
    /// Each list has the length that the rank calls for.
    unsafe fn check(&self, map: usize, line: u32, swizzle: u32) {
        let rank = self.rank as usize;
        assert!(map.is_multiple_of(64) && self.address.is_multiple_of(16) && (1..=5).contains(&rank));
        // SAFETY: the caller vouches for the lengths.
        let (extents, strides, steps) = unsafe {
            (
                slice::from_raw_parts(self.extents, rank),
                slice::from_raw_parts(self.strides, rank - 1),
                slice::from_raw_parts(self.steps, rank),
            )
        };
        assert!(extents.iter().all(|extent| (1..=1 << 32).contains(extent)));
        assert!(strides.iter().all(|&stride| stride % 16 == 0 && stride < 1 << 40));
        assert!(steps.iter().all(|step| (1..=8).contains(step)));
        let line_bytes = line * [1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4][self.data_type as usize];
        assert!(
            line <= 256 && line_bytes.is_multiple_of(16) && (swizzle == 0 || line_bytes <= 16 << swizzle)
        );
    }
}

/// As the real driver does, it lets other calls go on while it compiles.
#[unsafe(no_mangle)]
extern "C" fn cuLibraryLoadData(
    module: &mut Handle,
    image: *const c_char,
    _jit_names: usize,
    _jit_values: usize,
    _jit_options: u32,
    _names: usize,
    _values: usize,
    _options: u32,
) -> u32 {
    let mut state = lock();
    let (compiling, pause) = (state.number("compiling") + 1, state.number("compile milliseconds"));
    let most = state.number("most compiling").max(compiling);
    state.numbers.extend([("compiling".into(), compiling), ("most compiling".into(), most)]);
    drop(state);
    std::thread::sleep(Duration::from_millis(pause as u64));
    let mut state = lock();
    *state.numbers.get_mut("compiling").unwrap() -= 1;
    state
        .begin("cuLibraryLoadData")
        .and_then(|()| load(&mut state, image))
        .map(|loaded| *module = loaded)
        .err()
        .unwrap_or(0)
}

fn load(state: &mut State, image: *const c_char) -> Result<Handle, u32> {
    // SAFETY: PTX comes as a C string.
    let ptx = unsafe { CStr::from_ptr(image) }.to_str().unwrap();
    let (kernel, target) = (word_after(ptx, ".entry "), word_after(ptx, ".target sm_"));
    let runs = match target.strip_suffix('a') {
        Some(only) => only.parse() == Ok(state.number("capability")),
        None => target.parse::<usize>().unwrap() <= state.number("capability"),
    };
    assert!(runs, "{kernel} is for sm_{target}");
    let (major, minor) = word_after(ptx, ".version ").split_once('.').unwrap();
    // PTX 8.x came with CUDA 12.x.
    let needed = (major.parse::<usize>().unwrap() + 4) * 1000 + minor.parse::<usize>().unwrap() * 10;
    assert!(needed <= state.number("version"), "{kernel} is PTX {major}.{minor}");
    state.need_room()?;
    Ok(state.create(Object::Module { kernel: kernel.into(), shared_limit: 48 << 10 }))
}

driver! { state:
    fn cuLibraryGetModule(module: &mut Handle, library: Handle) {
        assert!(matches!(state.object(library), Object::Module { .. }));
        *module = library;
    }
    fn cuModuleGetFunction(function: &mut Handle, module: Handle, name: *const c_char) {
        // SAFETY: the name is a C string.
        let name = unsafe { CStr::from_ptr(name) }.to_str().unwrap();
        assert!(matches!(state.object(module), Object::Module { kernel, .. } if kernel == name));
        *function = module;
    }
    fn cuFuncSetAttribute(function: Handle, attribute: u32, bytes: u32) {
        let most = state.number("shared");
        let Object::Module { kernel, shared_limit } = state.object(function) else { panic!("not a kernel") };
        assert!(attribute == MAX_DYNAMIC_SHARED_SIZE_BYTES && bytes as usize <= most, "{kernel} wants {bytes} bytes");
        *shared_limit = bytes;
    }
    fn cuLibraryUnload(module: Handle) {
        state.destroy(module);
    }

    fn cuLaunchKernel(
        function: Handle, x: u32, y: u32, z: u32, threads_x: u32, threads_y: u32, threads_z: u32,
        shared_bytes: u32, stream: Handle, parameters: usize, extra: usize,
    ) {
        assert!(parameters != 0 && extra == 0);
        state.launch(function, [x, y, z], [threads_x, threads_y, threads_z], shared_bytes, stream);
    }
    fn cuLaunchKernelEx(config: &Config, function: Handle, parameters: usize, extra: usize) {
        assert!(parameters != 0 && extra == 0);
        // SAFETY: the configuration counts its attributes.
        for attribute in unsafe { slice::from_raw_parts(config.attributes, config.attribute_count as usize) } {
            let first = attribute.value[0] as u32;
            match attribute.id {
                CLUSTER_DIMENSION => assert!(first <= 8 && config.grid[0].is_multiple_of(first)),
                PROGRAMMATIC_STREAM_SERIALIZATION => {}
                other => panic!("the fake driver has no launch attribute {other}"),
            }
            assert!(state.number("capability") >= 90, "both attributes came with Hopper");
        }
        state.launch(function, config.grid, config.block, config.shared_bytes, config.stream);
    }

    fn cuTensorMapEncodeTiled(
        map: usize, data_type: u32, rank: u32, address: usize, extents: *const u64, strides: *const u64,
        tile: *const u32, steps: *const u32, _interleave: u32, swizzle: u32, _promotion: u32, _fill: u32,
    ) {
        // SAFETY: the rank gives the length of each list.
        unsafe {
            assert!(slice::from_raw_parts(tile, rank as usize).iter().all(|side| (1..=256).contains(side)));
            Array { data_type, rank, address, extents, strides, steps }.check(map, *tile, swizzle);
        }
    }
    fn cuTensorMapEncodeIm2col(
        map: usize, data_type: u32, rank: u32, address: usize, extents: *const u64, strides: *const u64,
        lower: *const i32, upper: *const i32, channels: u32, windows: u32, steps: *const u32,
        _interleave: u32, swizzle: u32, _promotion: u32, _fill: u32,
    ) {
        let reach = [32_768, 128, 16][rank as usize - 3];
        assert!(windows <= 1024);
        // SAFETY: the rank gives the length of each list.
        unsafe {
            let mut corners = [lower, upper].into_iter().flat_map(|corner| slice::from_raw_parts(corner, rank as usize - 2));
            assert!(corners.all(|offset| (-reach..reach).contains(offset)));
            Array { data_type, rank, address, extents, strides, steps }.check(map, channels, swizzle);
        }
    }
}
