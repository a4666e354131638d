//! Reading ids, and reporting one that is out of range.
//!
//! An id's *position* is its place in its array, in row-major order. A thread that meets a bad id notes its position in
//! the device's [`Record`], where the least wins. [`Report`] then looks that id up, unless an earlier call's is still
//! waiting for the host.

use crate::element::DType;
use crate::hw;
use crate::index::Layout;
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::Global;

/// The places of a record's `u64`s. They are all 0 when there is nothing to report.
pub struct Record;

impl Record {
    /// The complement of the least position noted by the running call.
    pub const NOTED: usize = 0;
    /// The reporting call's [`ReportParams::tag`].
    pub const TAG: usize = 1;
    /// An `i32` is sign-extended.
    pub const ID: usize = 2;
    /// The length that it should have been under.
    pub const LIMIT: usize = 3;
    pub const LEN: usize = 4;
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Ids {
    pub address: u64,
    /// `I32` or `U64`.
    pub dtype: DType,
    /// The length of the axis that they index.
    pub limit: u64,
    /// The address of the device's [`Record`].
    pub record: u64,
}

late_bound!(Ids: address, record);

impl Ids {
    /// The id at an offset if it is `wanted`, and otherwise 0. A negative one comes out above every limit.
    #[inline(always)]
    pub unsafe fn load_if(&self, wanted: bool, offset: i64) -> u64 {
        match self.dtype {
            DType::I32 => Global::<i32>::new(self.address).offset(offset).load_if(wanted) as u64,
            _ => Global::new(self.address).offset(offset).load_if(wanted),
        }
    }

    /// Whether an id is in range. If not, its position is noted.
    #[inline(always)]
    pub unsafe fn check(&self, id: u64, position: u64) -> bool {
        if id >= self.limit {
            hw::raise_global(self.field(Record::NOTED).address(), !position);
        }
        id < self.limit
    }

    #[inline(always)]
    fn field(&self, place: usize) -> Global<u64> {
        Global::new(self.record).offset(place as i64)
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ReportParams {
    pub ids: Ids,
    /// For each position, its offset in the ids.
    pub positions: Layout<1>,
    /// Tells the host which call this was. It is not 0.
    pub tag: u64,
}

late_bound!(ReportParams: ids);

pub struct Report;

impl Kernel for Report {
    type Params = ReportParams;
    type Traits = ();
    const TRAITS: () = ();
    const THREADS: u32 = hw::WARP;

    #[inline(always)]
    unsafe fn run(ReportParams { ids, positions, tag }: &ReportParams) {
        if hw::thread_index() != 0 {
            return;
        }
        let noted = ids.field(Record::NOTED).load_mutable();
        if noted == 0 {
            return;
        }
        ids.field(Record::NOTED).store(0);
        if ids.field(Record::TAG).load_mutable() == 0 {
            ids.field(Record::TAG).store(*tag);
            ids.field(Record::ID).store(ids.load_if(true, positions.offsets(!noted)[0]));
            ids.field(Record::LIMIT).store(ids.limit);
        }
    }
}

/// A `u64` for each id from `start` to before `end`: 1 more than the highest position that has it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Claims {
    pub address: u64,
    pub start: u64,
    pub end: u64,
}

late_bound!(Claims: address);

impl Claims {
    #[inline(always)]
    fn covers(&self, id: u64) -> bool {
        (id >= self.start) & (id < self.end)
    }

    #[inline(always)]
    pub unsafe fn are_won_by(&self, id: u64, position: u64) -> bool {
        self.covers(id) && self.of(id).load_or(self.address != 0, position + 1) == position + 1
    }

    #[inline(always)]
    fn of(&self, id: u64) -> Global<u64> {
        Global::new(self.address).offset(id.wrapping_sub(self.start) as i64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Task {
    /// Zeros the claims of these ids only, which may be far fewer than all.
    Clear,
    Claim,
    /// Copies the ids to a dense array of keys, with the limit in place of each that is out of range.
    MakeKeys,
}

pub const SURVEY_THREADS: u32 = 256;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct SurveyParams {
    pub ids: Ids,
    /// For each position, its offset in the ids.
    pub positions: Layout<1>,
    pub task: Task,
    pub claims: Claims,
    pub keys: u64,
}

late_bound!(SurveyParams: ids, claims, keys);

/// A thread for each id.
pub struct Survey;

impl Kernel for Survey {
    type Params = SurveyParams;
    type Traits = ();
    const TRAITS: () = ();
    const THREADS: u32 = SURVEY_THREADS;

    #[inline(always)]
    unsafe fn run(p: &SurveyParams) {
        let thread = hw::block_index() as u64 * SURVEY_THREADS as u64 + hw::thread_index() as u64;
        if thread >= p.positions.len {
            return;
        }
        // From the end, so that most claims that will lose can see so at once.
        let position = p.positions.len - 1 - thread;
        let id = p.ids.load_if(true, p.positions.offsets(position)[0]);
        match p.task {
            Task::MakeKeys => {
                let key = if p.ids.check(id, position) { id } else { p.ids.limit };
                Global::new(p.keys).offset(position as i64).store(key);
            }
            _ if !p.claims.covers(id) => {}
            Task::Clear => hw::clear_global(p.claims.of(id).address()),
            Task::Claim => hw::raise_global(p.claims.of(id).address(), position + 1),
        }
    }
}
