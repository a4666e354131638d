/// Prints the codes that `calls` gets before and after warpfold has tried the driver, and the code that warpfold gets.
fn report(calls: impl Fn() -> Vec<u32>) {
    let mut codes = calls();
    match warpfold::Device::cuda(0) {
        Err(warpfold::Error::Driver { code, .. }) => codes.push(code),
        other => panic!("warpfold should have met the driver's error, and gave {other:?}"),
    }
    codes.extend(calls());
    codes.iter().for_each(|code| println!("{code}"));
}
