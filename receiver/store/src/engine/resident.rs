//! Lets go of the code that a busy spell has brought into memory.
#![allow(unsafe_code)]

/// Unmaps the pages of the engine's and our own code and constants, which are most of an idle
/// receiver's resident memory. They stay in the system's cache until it needs the room, and come
/// back as they are used.
#[cfg(target_os = "linux")]
pub(crate) fn release_code() {
    use std::ffi::{c_int, c_void};

    use libc::{MADV_DONTNEED, PF_W, PT_LOAD, dl_phdr_info};

    /// No system that runs the engine has larger pages.
    const PAGE: usize = 64 << 10;

    unsafe extern "C" fn release(object: *mut dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader passes a loaded object with that many headers, and keeps it loaded.
        let (base, segments) = unsafe {
            let dl_phdr_info { dlpi_addr, dlpi_phdr, dlpi_phnum, .. } = *object;
            (dlpi_addr, std::slice::from_raw_parts(dlpi_phdr, dlpi_phnum.into()))
        };
        for segment in segments.iter().filter(|it| it.p_type == PT_LOAD && it.p_flags & PF_W == 0) {
            let start = (base + segment.p_vaddr) as usize;
            let end = (start + segment.p_filesz as usize) / PAGE * PAGE;
            let start = start.next_multiple_of(PAGE);
            if start < end {
                // SAFETY: these pages lie wholly in a segment that is never written, so they are
                // read from its file again as they were.
                unsafe { libc::madvise(start as *mut c_void, end - start, MADV_DONTNEED) };
            }
        }
        0
    }

    // SAFETY: `release` has the callback's signature, and uses no data of ours.
    unsafe { libc::dl_iterate_phdr(Some(release), std::ptr::null_mut()) };
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn release_code() {}
