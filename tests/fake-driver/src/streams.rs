//! Streams, events, copies and graphs.

use crate::state::{Handle, Object, Span, State, Step};

const NON_BLOCKING: u32 = 1;
const RELAXED: u32 = 2;
const NOT_READY: u32 = 600;

impl State {
    pub fn is_capturing(&mut self, stream: Handle) -> bool {
        let Object::Stream { is_capturing, .. } = self.object(stream) else { panic!("not a stream") };
        *is_capturing
    }

    pub fn queue(&mut self, stream: Handle, step: Step) {
        if self.is_capturing(stream) {
            assert!(matches!(step, Step::Launch(_)), "a graph would hold on to what is not its own");
        } else {
            self.queued.push_back(step);
        }
    }

    /// One queue for all the streams would hide a race, so this checks that `stream` is ordered after the others'
    /// uploads to a block.
    fn check_order(&mut self, stream: Handle, address: usize) {
        let &mut Object::Stream { awaited, .. } = self.object(stream) else { panic!("not a stream") };
        let (&start, block) = self.blocks.range(..=address).next_back().expect("a live block");
        let pending = self.queued.iter().zip(self.steps_done..).filter(|&(_, index)| index >= awaited);
        for (step, _) in pending {
            if let Step::Upload(span) = step {
                let is_to_block = (start..start + block.len()).contains(&span.device);
                assert!(span.stream == stream || !is_to_block, "a copy races with another stream's upload");
            }
        }
    }

    fn steps_queued(&self) -> usize {
        self.steps_done + self.queued.len()
    }

    fn run_until(&mut self, steps: usize) {
        while self.steps_done < steps {
            self.steps_done += 1;
            match self.queued.pop_front().unwrap() {
                Step::Upload(span) => self.copy(&span, |host, device| device.copy_from_slice(host)),
                Step::Download(span) => self.copy(&span, |host, device| host.copy_from_slice(device)),
                Step::Free(address) => _ = self.blocks.remove(&address).expect("a live block"),
                Step::Launch(_) => {}
            }
        }
    }

    fn copy(&mut self, span: &Span, copy: fn(&mut [u8], &mut [u8])) {
        let Some(Object::PageLocked(host)) = self.objects.get_mut(&span.host) else {
            panic!("not page-locked")
        };
        let (start, block) = self.blocks.range_mut(..=span.device).next_back().expect("a live block");
        copy(&mut host[..span.bytes], &mut block[span.device - start..][..span.bytes]);
    }
}

driver! { state:
    fn cuStreamCreateWithPriority(stream: &mut Handle, flags: u32, _priority: i32) {
        // Any use of the default stream would break a capture on another kind.
        assert_eq!(flags, NON_BLOCKING);
        *stream = state.create(Object::Stream { is_capturing: false, awaited: 0 });
    }
    fn cuStreamSynchronize(stream: Handle) {
        assert!(!state.is_capturing(stream));
        state.run_until(state.steps_queued());
    }
    fn cuStreamQuery(stream: Handle) {
        assert!(!state.is_capturing(stream));
        state.queued.is_empty().then_some(()).ok_or(NOT_READY)?;
    }
    fn cuStreamWaitEvent(stream: Handle, event: Handle, _flags: u32) {
        let &mut Object::Event(steps) = state.object(event) else { panic!("not an event") };
        let Object::Stream { awaited, .. } = state.object(stream) else { panic!("not a stream") };
        *awaited = steps.max(*awaited);
    }
    fn cuStreamDestroy_v2(stream: Handle) {
        assert!(!state.is_capturing(stream));
        state.destroy(stream);
    }

    fn cuEventCreate(event: &mut Handle, _flags: u32) {
        *event = state.create(Object::Event(0));
    }
    fn cuEventRecord(event: Handle, stream: Handle) {
        assert!(!state.is_capturing(stream));
        *state.object(event) = Object::Event(state.steps_queued());
    }
    fn cuEventSynchronize(event: Handle) {
        let &mut Object::Event(steps) = state.object(event) else { panic!("not an event") };
        state.run_until(steps);
    }
    fn cuEventElapsedTime(milliseconds: &mut f32, start: Handle, end: Handle) {
        let done = state.steps_done;
        for event in [start, end] {
            assert!(matches!(*state.object(event), Object::Event(steps) if steps <= done));
        }
        *milliseconds = 1.0;
    }
    fn cuEventDestroy_v2(event: Handle) {
        state.destroy(event);
    }

    fn cuMemcpyHtoDAsync_v2(device: usize, host: Handle, bytes: usize, stream: Handle) {
        state.check_order(stream, device);
        state.queue(stream, Step::Upload(Span { stream, host, device, bytes }));
    }
    fn cuMemcpyDtoHAsync_v2(host: Handle, device: usize, bytes: usize, stream: Handle) {
        state.check_order(stream, device);
        state.queue(stream, Step::Download(Span { stream, host, device, bytes }));
    }

    fn cuStreamBeginCapture_v2(stream: Handle, mode: u32) {
        // In another mode, other threads' allocations would fail meanwhile.
        assert!(!state.is_capturing(stream) && mode == RELAXED);
        *state.object(stream) = Object::Stream { is_capturing: true, awaited: 0 };
    }
    fn cuStreamEndCapture(stream: Handle, graph: &mut Handle) {
        assert!(state.is_capturing(stream));
        *state.object(stream) = Object::Stream { is_capturing: false, awaited: 0 };
        *graph = state.create(Object::Graph);
    }
    fn cuGraphInstantiateWithFlags(executable: &mut Handle, graph: Handle, _flags: u64) {
        assert!(matches!(state.object(graph), Object::Graph));
        state.need_room()?;
        *executable = state.create(Object::Executable);
    }
    fn cuGraphLaunch(executable: Handle, stream: Handle) {
        assert!(matches!(state.object(executable), Object::Executable) && !state.is_capturing(stream));
    }
    fn cuGraphDestroy(graph: Handle) {
        state.destroy(graph);
    }
    fn cuGraphExecDestroy(executable: Handle) {
        state.destroy(executable);
    }
}
