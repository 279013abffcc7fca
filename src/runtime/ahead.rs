//! Makes a call's machine code before the call, on the threads that it will run on.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::executor::Function;
use super::watch::Watch;
use super::{Context, Executable, View};

/// One more thread is worth compiling this many kernels.
const KERNELS_FOR_A_THREAD: usize = 8;

/// It does nothing for a small function. What fails is left for the call to meet again and report.
pub fn compile(executable: &Executable, function: &Function, context: &Context, watch: &Watch, inputs: &[View]) {
    let threads = match executable.kernel_count() / KERNELS_FOR_A_THREAD {
        0 | 1 => return,
        worth => worth.min(context.team.threads(function.threads)),
    };
    // Each thread walks the whole plan, which is quick, and compiles the launches that it claims.
    let next = AtomicUsize::new(0);
    let walk = || {
        let (mut positions, mut claimed) = (0.., next.fetch_add(1, Ordering::Relaxed));
        executable.rehearse(inputs, |launch, arguments| {
            if positions.next() == Some(claimed) {
                function.variant(launch, arguments, false, watch)?;
                claimed = next.fetch_add(1, Ordering::Relaxed);
            }
            Ok(())
        })
    };
    if threads > 1 {
        context.team.share(threads, &|_| _ = catch_unwind(AssertUnwindSafe(walk)));
    }
}
