include!("report.rs");

#[link(name = "cuda")]
unsafe extern "C" {
    safe fn cuInit(flags: u32) -> u32;
    /// Stands for a function that no driver has yet.
    safe fn cuYetToCome() -> u32;
}

fn main() {
    report(|| vec![cuInit(0), cuYetToCome()]);
}
