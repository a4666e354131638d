//! The entry points of indexing. [`kernel`](crate::kernel) says how to read the tables.

use super::add::{AddRuns, RunParams, RunTraits};
use super::ids::{Report, ReportParams, Survey, SurveyParams};
use super::transfer::{Transfer, TransferParams};
use crate::element::{Bf16, Wide, F16};
use crate::kernel::catalog;

catalog! {
    /// By the bytes of an element.
    TRANSFER: [Entry<TransferParams, usize>] for Sm52 in "indexing" {
        transfer_1 { threads: 256, resident_blocks: 4 } = Transfer<u8>;
        transfer_2 { threads: 256, resident_blocks: 4 } = Transfer<u16>;
        transfer_4 { threads: 256, resident_blocks: 4 } = Transfer<u32>;
        transfer_8 { threads: 256, resident_blocks: 4 } = Transfer<u64>;
        transfer_16 { threads: 256, resident_blocks: 4 } = Transfer<Wide>;
    }

    SURVEY: [Entry<SurveyParams, ()>] for Sm52 in "indexing" {
        survey_ids { threads: 256, resident_blocks: 4 } = Survey;
    }

    REPORT: [Entry<ReportParams, ()>] for Sm52 in "indexing" {
        report_id { threads: 32, resident_blocks: 1 } = Report;
    }

    ADD_RUNS: [Entry<RunParams, RunTraits>] for Sm52 in "indexing" {
        runs_f32_1 { threads: 128, resident_blocks: 4 } = AddRuns<f32, 1>;
        runs_f32_4 { threads: 128, resident_blocks: 4 } = AddRuns<f32, 4>;
        runs_f64_1 { threads: 128, resident_blocks: 4 } = AddRuns<f64, 1>;
        runs_f64_4 { threads: 128, resident_blocks: 4 } = AddRuns<f64, 4>;
        runs_f16_1 { threads: 128, resident_blocks: 4 } = AddRuns<F16, 1>;
        runs_f16_4 { threads: 128, resident_blocks: 4 } = AddRuns<F16, 4>;
        runs_bf16_1 { threads: 128, resident_blocks: 4 } = AddRuns<Bf16, 1>;
        runs_bf16_4 { threads: 128, resident_blocks: 4 } = AddRuns<Bf16, 4>;
        runs_i32_1 { threads: 128, resident_blocks: 4 } = AddRuns<i32, 1>;
        runs_u64_1 { threads: 128, resident_blocks: 4 } = AddRuns<u64, 1>;
    }
}
