//! Gives freed memory back to the system.

/// Once glibc has freed one long array, it keeps the next on its heap, where they stay resident after they are freed.
/// A step that has worked on so many `rows` calls this before the next takes memory of its own.
#[cfg_attr(not(all(target_os = "linux", target_env = "gnu")), expect(unused_variables))]
pub fn trim_after(rows: usize) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // SAFETY: this is glibc's signature, and the function only touches memory that is free.
        #[allow(unsafe_code)]
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
        }
        // With fewer, what is freed is too little to matter.
        if rows >= 1 << 17 {
            malloc_trim(0);
        }
    }
}
