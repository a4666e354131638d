//! Stand-ins for all the driver functions that cust declares, so that a program links and starts with no CUDA.
//!
//! Each binds the real function on first use. Its C name is a hidden symbol, so a `cdylib` that depends on us does not
//! export it, and the driver's own calls never come here. Every crate in the program that links to one of these names
//! does come here, and must see what the driver itself would show it.

use super::driver::Function;
use super::own_calls;
use cust::sys::{self, CUresult};

/// Holds an integer or a pointer of any size, since each travels in one register or stack slot.
type Word = usize;

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp {}"
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b {}"
    };
}

/// Opens the function of a C name, in a section of its own, so that the linker drops it if nothing calls it. Another
/// definition of the name, such as a second copy of this crate's, is no error.
#[cfg(unix)]
macro_rules! define {
    ($name:ident) => {
        concat!(
            concat!(".pushsection .text.", stringify!($name), ", \"ax\"\n"),
            ".balign 4\n",
            concat!(".weak ", stringify!($name), "\n"),
            concat!(".hidden ", stringify!($name), "\n"),
            concat!(".type ", stringify!($name), ", %function\n"),
            concat!(stringify!($name), ":"),
        )
    };
}
/// COFF has no weak definitions, but keeps only one section of a name that is marked `discard`.
#[cfg(windows)]
macro_rules! define {
    ($name:ident) => {
        concat!(
            concat!(".pushsection .text$", stringify!($name), ", \"xr\", discard, ", stringify!($name), "\n"),
            concat!(".globl ", stringify!($name), "\n"),
            concat!(stringify!($name), ":"),
        )
    };
}

/// Takes each function's name and arguments. An argument that is not a [`Word`] comes with its type.
macro_rules! forward {
    (@type $default:ty) => { $default };
    (@type $default:ty, $given:ty) => { $given };
    ($($name:ident($($argument:ident $(: $type:ty)?),*);)*) => {$(
        #[allow(non_snake_case)]
        unsafe extern "C" fn $name($($argument: forward!(@type Word $(, $type)?)),*) -> u32 {
            // The compiler checks the count of arguments, and the types that are given, against cust's declaration.
            let _: unsafe extern "C" fn($(forward!(@type _ $(, $type)?)),*) -> CUresult = sys::$name;
            type Real = unsafe extern "C" fn($(forward!(@type Word $(, $type)?)),*) -> u32;
            static REAL: Function = Function::named(stringify!($name));
            // SAFETY: that is the function's type, as the calling convention sees it, and the caller meant to call the
            // driver with these arguments.
            own_calls::pass_on(&REAL, &|real| unsafe { std::mem::transmute::<*mut (), Real>(real)($($argument),*) })
        }

        std::arch::global_asm!(define!($name), jump!(), ".popsection", sym $name);
    )*};
}

/// Makes the linker take this module's object file before it reaches cust's calls, or a toolkit's library.
#[used]
static ANCHOR: unsafe extern "C" fn(Word) -> u32 = cuInit;

forward! {
    cuArray3DCreate_v2(a, b); cuArray3DGetDescriptor_v2(a, b); cuArrayCreate_v2(a, b); cuArrayDestroy(a);
    cuArrayGetDescriptor_v2(a, b); cuArrayGetPlane(a, b, c); cuArrayGetSparseProperties(a, b); cuCtxAttach(a, b);
    cuCtxCreate_v2(a, b, c); cuCtxCreate_v3(a, b, c, d, e); cuCtxDestroy_v2(a); cuCtxDetach(a);
    cuCtxDisablePeerAccess(a); cuCtxEnablePeerAccess(a, b); cuCtxGetApiVersion(a, b); cuCtxGetCacheConfig(a);
    cuCtxGetCurrent(a); cuCtxGetDevice(a); cuCtxGetExecAffinity(a, b); cuCtxGetFlags(a); cuCtxGetLimit(a, b);
    cuCtxGetSharedMemConfig(a); cuCtxGetStreamPriorityRange(a, b); cuCtxPopCurrent_v2(a); cuCtxPushCurrent_v2(a);
    cuCtxResetPersistingL2Cache(); cuCtxSetCacheConfig(a); cuCtxSetCurrent(a); cuCtxSetLimit(a, b);
    cuCtxSetSharedMemConfig(a); cuCtxSynchronize(); cuDestroyExternalMemory(a); cuDestroyExternalSemaphore(a);
    cuDeviceCanAccessPeer(a, b, c); cuDeviceComputeCapability(a, b, c); cuDeviceGet(a, b);
    cuDeviceGetAttribute(a, b, c); cuDeviceGetByPCIBusId(a, b); cuDeviceGetCount(a);
    cuDeviceGetDefaultMemPool(a, b); cuDeviceGetExecAffinitySupport(a, b, c); cuDeviceGetGraphMemAttribute(a, b, c);
    cuDeviceGetLuid(a, b, c); cuDeviceGetMemPool(a, b); cuDeviceGetName(a, b, c);
    cuDeviceGetNvSciSyncAttributes(a, b, c); cuDeviceGetP2PAttribute(a, b, c, d); cuDeviceGetPCIBusId(a, b, c);
    cuDeviceGetProperties(a, b); cuDeviceGetTexture1DLinearMaxWidth(a, b, c, d); cuDeviceGetUuid(a, b);
    cuDeviceGetUuid_v2(a, b); cuDeviceGraphMemTrim(a); cuDevicePrimaryCtxGetState(a, b, c);
    cuDevicePrimaryCtxRelease_v2(a); cuDevicePrimaryCtxReset_v2(a); cuDevicePrimaryCtxRetain(a, b);
    cuDevicePrimaryCtxSetFlags_v2(a, b); cuDeviceSetGraphMemAttribute(a, b, c); cuDeviceSetMemPool(a, b);
    cuDeviceTotalMem_v2(a, b); cuDriverGetVersion(a); cuEventCreate(a, b); cuEventDestroy_v2(a);
    cuEventElapsedTime(a, b, c); cuEventQuery(a); cuEventRecord(a, b); cuEventRecordWithFlags(a, b, c);
    cuEventSynchronize(a); cuExternalMemoryGetMappedBuffer(a, b, c);
    cuExternalMemoryGetMappedMipmappedArray(a, b, c); cuFlushGPUDirectRDMAWrites(a, b); cuFuncGetAttribute(a, b, c);
    cuFuncGetModule(a, b); cuFuncSetAttribute(a, b, c); cuFuncSetBlockShape(a, b, c, d); cuFuncSetCacheConfig(a, b);
    cuFuncSetSharedMemConfig(a, b); cuFuncSetSharedSize(a, b); cuGetErrorName(a, b); cuGetErrorString(a, b);
    cuGetExportTable(a, b); cuGetProcAddress(a, b, c, d); cuGraphAddChildGraphNode(a, b, c, d, e);
    cuGraphAddDependencies(a, b, c, d); cuGraphAddEmptyNode(a, b, c, d); cuGraphAddEventRecordNode(a, b, c, d, e);
    cuGraphAddEventWaitNode(a, b, c, d, e); cuGraphAddExternalSemaphoresSignalNode(a, b, c, d, e);
    cuGraphAddExternalSemaphoresWaitNode(a, b, c, d, e); cuGraphAddHostNode(a, b, c, d, e);
    cuGraphAddKernelNode(a, b, c, d, e); cuGraphAddMemAllocNode(a, b, c, d, e);
    cuGraphAddMemFreeNode(a, b, c, d, e); cuGraphAddMemcpyNode(a, b, c, d, e, f);
    cuGraphAddMemsetNode(a, b, c, d, e, f); cuGraphChildGraphNodeGetGraph(a, b); cuGraphClone(a, b);
    cuGraphCreate(a, b); cuGraphDebugDotPrint(a, b, c); cuGraphDestroy(a); cuGraphDestroyNode(a);
    cuGraphEventRecordNodeGetEvent(a, b); cuGraphEventRecordNodeSetEvent(a, b); cuGraphEventWaitNodeGetEvent(a, b);
    cuGraphEventWaitNodeSetEvent(a, b); cuGraphExecChildGraphNodeSetParams(a, b, c); cuGraphExecDestroy(a);
    cuGraphExecEventRecordNodeSetEvent(a, b, c); cuGraphExecEventWaitNodeSetEvent(a, b, c);
    cuGraphExecExternalSemaphoresSignalNodeSetParams(a, b, c);
    cuGraphExecExternalSemaphoresWaitNodeSetParams(a, b, c); cuGraphExecHostNodeSetParams(a, b, c);
    cuGraphExecKernelNodeSetParams(a, b, c); cuGraphExecMemcpyNodeSetParams(a, b, c, d);
    cuGraphExecMemsetNodeSetParams(a, b, c, d); cuGraphExecUpdate(a, b, c, d);
    cuGraphExternalSemaphoresSignalNodeGetParams(a, b); cuGraphExternalSemaphoresSignalNodeSetParams(a, b);
    cuGraphExternalSemaphoresWaitNodeGetParams(a, b); cuGraphExternalSemaphoresWaitNodeSetParams(a, b);
    cuGraphGetEdges(a, b, c, d); cuGraphGetNodes(a, b, c); cuGraphGetRootNodes(a, b, c);
    cuGraphHostNodeGetParams(a, b); cuGraphHostNodeSetParams(a, b); cuGraphInstantiateWithFlags(a, b, c);
    cuGraphInstantiate_v2(a, b, c, d, e); cuGraphKernelNodeCopyAttributes(a, b);
    cuGraphKernelNodeGetAttribute(a, b, c); cuGraphKernelNodeGetParams(a, b);
    cuGraphKernelNodeSetAttribute(a, b, c); cuGraphKernelNodeSetParams(a, b); cuGraphLaunch(a, b);
    cuGraphMemAllocNodeGetParams(a, b); cuGraphMemFreeNodeGetParams(a, b); cuGraphMemcpyNodeGetParams(a, b);
    cuGraphMemcpyNodeSetParams(a, b); cuGraphMemsetNodeGetParams(a, b); cuGraphMemsetNodeSetParams(a, b);
    cuGraphNodeFindInClone(a, b, c); cuGraphNodeGetDependencies(a, b, c); cuGraphNodeGetDependentNodes(a, b, c);
    cuGraphNodeGetType(a, b); cuGraphReleaseUserObject(a, b, c); cuGraphRemoveDependencies(a, b, c, d);
    cuGraphRetainUserObject(a, b, c, d); cuGraphUpload(a, b); cuGraphicsMapResources(a, b, c);
    cuGraphicsResourceGetMappedMipmappedArray(a, b); cuGraphicsResourceGetMappedPointer_v2(a, b, c);
    cuGraphicsResourceSetMapFlags_v2(a, b); cuGraphicsSubResourceGetMappedArray(a, b, c, d);
    cuGraphicsUnmapResources(a, b, c); cuGraphicsUnregisterResource(a); cuImportExternalMemory(a, b);
    cuImportExternalSemaphore(a, b); cuInit(a); cuIpcCloseMemHandle(a); cuIpcGetEventHandle(a, b);
    cuIpcGetMemHandle(a, b); cuIpcOpenEventHandle(a, b: sys::CUipcEventHandle);
    cuIpcOpenMemHandle_v2(a, b: sys::CUipcMemHandle, c); cuLaunch(a);
    cuLaunchCooperativeKernel(a, b, c, d, e, f, g, h, i, j); cuLaunchCooperativeKernelMultiDevice(a, b, c);
    cuLaunchGrid(a, b, c); cuLaunchGridAsync(a, b, c, d); cuLaunchHostFunc(a, b, c);
    cuLaunchKernel(a, b, c, d, e, f, g, h, i, j, k); cuLinkAddData_v2(a, b, c, d, e, f, g, h);
    cuLinkAddFile_v2(a, b, c, d, e, f); cuLinkComplete(a, b, c); cuLinkCreate_v2(a, b, c, d); cuLinkDestroy(a);
    cuMemAddressFree(a, b); cuMemAddressReserve(a, b, c, d, e); cuMemAdvise(a, b, c, d); cuMemAllocAsync(a, b, c);
    cuMemAllocFromPoolAsync(a, b, c, d); cuMemAllocHost_v2(a, b); cuMemAllocManaged(a, b, c);
    cuMemAllocPitch_v2(a, b, c, d, e); cuMemAlloc_v2(a, b); cuMemCreate(a, b, c, d);
    cuMemExportToShareableHandle(a, b, c, d); cuMemFreeAsync(a, b); cuMemFreeHost(a); cuMemFree_v2(a);
    cuMemGetAccess(a, b, c); cuMemGetAddressRange_v2(a, b, c); cuMemGetAllocationGranularity(a, b, c);
    cuMemGetAllocationPropertiesFromHandle(a, b); cuMemGetInfo_v2(a, b); cuMemHostAlloc(a, b, c);
    cuMemHostGetDevicePointer_v2(a, b, c); cuMemHostGetFlags(a, b); cuMemHostRegister_v2(a, b, c);
    cuMemHostUnregister(a); cuMemImportFromShareableHandle(a, b, c); cuMemMap(a, b, c, d, e);
    cuMemMapArrayAsync(a, b, c); cuMemPoolCreate(a, b); cuMemPoolDestroy(a); cuMemPoolExportPointer(a, b);
    cuMemPoolExportToShareableHandle(a, b, c, d); cuMemPoolGetAccess(a, b, c); cuMemPoolGetAttribute(a, b, c);
    cuMemPoolImportFromShareableHandle(a, b, c, d); cuMemPoolImportPointer(a, b, c); cuMemPoolSetAccess(a, b, c);
    cuMemPoolSetAttribute(a, b, c); cuMemPoolTrimTo(a, b); cuMemPrefetchAsync(a, b, c, d);
    cuMemRangeGetAttribute(a, b, c, d, e); cuMemRangeGetAttributes(a, b, c, d, e, f); cuMemRelease(a);
    cuMemRetainAllocationHandle(a, b); cuMemSetAccess(a, b, c, d); cuMemUnmap(a, b); cuMemcpy(a, b, c);
    cuMemcpy2DAsync_v2(a, b); cuMemcpy2DUnaligned_v2(a); cuMemcpy2D_v2(a); cuMemcpy3DAsync_v2(a, b);
    cuMemcpy3DPeer(a); cuMemcpy3DPeerAsync(a, b); cuMemcpy3D_v2(a); cuMemcpyAsync(a, b, c, d);
    cuMemcpyAtoA_v2(a, b, c, d, e); cuMemcpyAtoD_v2(a, b, c, d); cuMemcpyAtoHAsync_v2(a, b, c, d, e);
    cuMemcpyAtoH_v2(a, b, c, d); cuMemcpyDtoA_v2(a, b, c, d); cuMemcpyDtoDAsync_v2(a, b, c, d);
    cuMemcpyDtoD_v2(a, b, c); cuMemcpyDtoHAsync_v2(a, b, c, d); cuMemcpyDtoH_v2(a, b, c);
    cuMemcpyHtoAAsync_v2(a, b, c, d, e); cuMemcpyHtoA_v2(a, b, c, d); cuMemcpyHtoDAsync_v2(a, b, c, d);
    cuMemcpyHtoD_v2(a, b, c); cuMemcpyPeer(a, b, c, d, e); cuMemcpyPeerAsync(a, b, c, d, e, f);
    cuMemsetD16Async(a, b, c, d); cuMemsetD16_v2(a, b, c); cuMemsetD2D16Async(a, b, c, d, e, f);
    cuMemsetD2D16_v2(a, b, c, d, e); cuMemsetD2D32Async(a, b, c, d, e, f); cuMemsetD2D32_v2(a, b, c, d, e);
    cuMemsetD2D8Async(a, b, c, d, e, f); cuMemsetD2D8_v2(a, b, c, d, e); cuMemsetD32Async(a, b, c, d);
    cuMemsetD32_v2(a, b, c); cuMemsetD8Async(a, b, c, d); cuMemsetD8_v2(a, b, c); cuMipmappedArrayCreate(a, b, c);
    cuMipmappedArrayDestroy(a); cuMipmappedArrayGetLevel(a, b, c); cuMipmappedArrayGetSparseProperties(a, b);
    cuModuleGetFunction(a, b, c); cuModuleGetGlobal_v2(a, b, c, d); cuModuleGetSurfRef(a, b, c);
    cuModuleGetTexRef(a, b, c); cuModuleLoad(a, b); cuModuleLoadData(a, b); cuModuleLoadDataEx(a, b, c, d, e);
    cuModuleLoadFatBinary(a, b); cuModuleUnload(a); cuOccupancyAvailableDynamicSMemPerBlock(a, b, c, d);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(a, b, c, d);
    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(a, b, c, d, e);
    cuOccupancyMaxPotentialBlockSize(a, b, c, d, e, f);
    cuOccupancyMaxPotentialBlockSizeWithFlags(a, b, c, d, e, f, g); cuParamSetSize(a, b); cuParamSetTexRef(a, b, c);
    cuParamSetf(a, b, c: f32); cuParamSeti(a, b, c); cuParamSetv(a, b, c, d); cuPointerGetAttribute(a, b, c);
    cuPointerGetAttributes(a, b, c, d); cuPointerSetAttribute(a, b, c); cuProfilerInitialize(a, b, c);
    cuProfilerStart(); cuProfilerStop(); cuSignalExternalSemaphoresAsync(a, b, c, d);
    cuStreamAddCallback(a, b, c, d); cuStreamAttachMemAsync(a, b, c, d); cuStreamBatchMemOp(a, b, c, d);
    cuStreamBeginCapture_v2(a, b); cuStreamCopyAttributes(a, b); cuStreamCreate(a, b);
    cuStreamCreateWithPriority(a, b, c); cuStreamDestroy_v2(a); cuStreamEndCapture(a, b);
    cuStreamGetAttribute(a, b, c); cuStreamGetCaptureInfo(a, b, c); cuStreamGetCaptureInfo_v2(a, b, c, d, e, f);
    cuStreamGetCtx(a, b); cuStreamGetFlags(a, b); cuStreamGetPriority(a, b); cuStreamIsCapturing(a, b);
    cuStreamQuery(a); cuStreamSetAttribute(a, b, c); cuStreamSynchronize(a);
    cuStreamUpdateCaptureDependencies(a, b, c, d); cuStreamWaitEvent(a, b, c); cuStreamWaitValue32(a, b, c, d);
    cuStreamWaitValue64(a, b, c, d); cuStreamWriteValue32(a, b, c, d); cuStreamWriteValue64(a, b, c, d);
    cuSurfObjectCreate(a, b); cuSurfObjectDestroy(a); cuSurfObjectGetResourceDesc(a, b); cuSurfRefGetArray(a, b);
    cuSurfRefSetArray(a, b, c); cuTexObjectCreate(a, b, c, d); cuTexObjectDestroy(a);
    cuTexObjectGetResourceDesc(a, b); cuTexObjectGetResourceViewDesc(a, b); cuTexObjectGetTextureDesc(a, b);
    cuTexRefCreate(a); cuTexRefDestroy(a); cuTexRefGetAddressMode(a, b, c); cuTexRefGetAddress_v2(a, b);
    cuTexRefGetArray(a, b); cuTexRefGetBorderColor(a, b); cuTexRefGetFilterMode(a, b); cuTexRefGetFlags(a, b);
    cuTexRefGetFormat(a, b, c); cuTexRefGetMaxAnisotropy(a, b); cuTexRefGetMipmapFilterMode(a, b);
    cuTexRefGetMipmapLevelBias(a, b); cuTexRefGetMipmapLevelClamp(a, b, c); cuTexRefGetMipmappedArray(a, b);
    cuTexRefSetAddress2D_v3(a, b, c, d); cuTexRefSetAddressMode(a, b, c); cuTexRefSetAddress_v2(a, b, c, d);
    cuTexRefSetArray(a, b, c); cuTexRefSetBorderColor(a, b); cuTexRefSetFilterMode(a, b); cuTexRefSetFlags(a, b);
    cuTexRefSetFormat(a, b, c); cuTexRefSetMaxAnisotropy(a, b); cuTexRefSetMipmapFilterMode(a, b);
    cuTexRefSetMipmapLevelBias(a, b: f32); cuTexRefSetMipmapLevelClamp(a, b: f32, c: f32);
    cuTexRefSetMipmappedArray(a, b, c); cuThreadExchangeStreamCaptureMode(a); cuUserObjectCreate(a, b, c, d, e);
    cuUserObjectRelease(a, b); cuUserObjectRetain(a, b); cuWaitExternalSemaphoresAsync(a, b, c, d);
}
