//! For code that must not hang in the child of a `fork`, which has its parent's memory but none of the other threads.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// A number that never changes within a process, and is higher in each child that it forks after this call. Unlike the
/// process's id, it costs no system call.
#[inline]
pub fn generation() -> u32 {
    // Not a `Once`, which a fork could leave half done. If threads race here a fork counts twice, which does no harm.
    static IS_COUNTING: AtomicBool = AtomicBool::new(false);
    if !IS_COUNTING.load(SeqCst) {
        #[cfg(unix)]
        {
            extern "C" fn in_child() {
                FORKS.fetch_add(1, SeqCst);
            }
            // SAFETY: the handler touches only an atomic, which is allowed straight after a fork.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        }
        IS_COUNTING.store(true, SeqCst);
    }
    FORKS.load(SeqCst)
}

/// A mutex that knows when a fork has left its holder behind. It ignores a panic of an earlier holder, so holders must
/// leave the value whole when they panic.
#[derive(Default)]
pub struct Lock<T> {
    mutex: Mutex<T>,
    /// The low half counts the threads that hold the mutex or wait for it. The high half is their [`generation`].
    users: AtomicU64,
}

pub struct Guard<'a, T> {
    held: MutexGuard<'a, T>,
    /// Dropped last, so that the thread is counted for as long as it holds the mutex.
    _user: User<'a>,
}

struct User<'a>(&'a AtomicU64);

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { mutex: Mutex::new(value), users: AtomicU64::new(0) }
    }

    /// `None` if the wait could last for ever, since a thread of the parent process had the lock at the fork.
    pub fn lock(&self) -> Option<Guard<'_, T>> {
        let _user = self.join()?;
        Some(Guard { held: self.mutex.lock().unwrap_or_else(PoisonError::into_inner), _user })
    }

    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        let _user = self.join()?;
        match self.mutex.try_lock() {
            Ok(held) => Some(Guard { held, _user }),
            Err(TryLockError::Poisoned(poisoned)) => Some(Guard { held: poisoned.into_inner(), _user }),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    fn join(&self) -> Option<User<'_>> {
        let ours = u64::from(generation());
        let one_more = |users: u64| {
            let (generation, count) = (users >> 32, users & u64::from(u32::MAX));
            (generation == ours || count == 0).then_some(ours << 32 | (count + 1))
        };
        self.users.fetch_update(SeqCst, SeqCst, one_more).ok().map(|_| User(&self.users))
    }
}

impl Drop for User<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.held
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.held
    }
}
