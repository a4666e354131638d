#[unsafe(no_mangle)]
extern "C" fn has_gpu() -> bool {
    warpfold::Device::cuda(0).is_ok()
}
