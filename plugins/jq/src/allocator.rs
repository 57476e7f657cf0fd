//! Keeps small freed blocks for the next request of their size. jaq boxes every string and every
//! step of an expression, and the standard allocator would take most of the time.
//!
//! At most [`MAX_KEPT`] blocks of each size are kept, about half a mebibyte in all, so what one
//! large event has used is free again for any purpose.

#![expect(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;

/// Small sizes are rounded up to a multiple of this.
const STEP: usize = 16;
const SIZES: usize = 16;
const ALIGN: usize = 8;
const MAX_KEPT: usize = 256;

#[global_allocator]
static ALLOCATOR: Recycler = Recycler;

struct Recycler;

/// Free blocks of one size. Each begins with the address of the next.
struct FreeList {
    first: Cell<*mut u8>,
    length: Cell<usize>,
}

thread_local! {
    static FREE: [FreeList; SIZES] = const {
        [const { FreeList { first: Cell::new(ptr::null_mut()), length: Cell::new(0) } }; SIZES]
    };
}

/// Which list serves a layout, if it is small.
#[inline(always)]
fn list_of(layout: Layout) -> Option<usize> {
    let list = layout.size().wrapping_sub(1) / STEP;
    (list < SIZES && layout.align() <= ALIGN).then_some(list)
}

/// What the system is asked for, for every block of a list.
fn layout_of(list: usize) -> Layout {
    Layout::from_size_align((list + 1) * STEP, ALIGN).expect("it is small")
}

// SAFETY: a small block always comes from `System` with the layout of its list, which covers every
// layout that maps to that list and has room for an address. It is either handed out or on one
// thread's list, never both. Other blocks are the system's own.
unsafe impl GlobalAlloc for Recycler {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(list) = list_of(layout) else {
            return unsafe { System.alloc(layout) };
        };
        FREE.with(|lists| {
            let FreeList { first, length } = &lists[list];
            let block = first.get();
            if block.is_null() {
                return unsafe { System.alloc(layout_of(list)) };
            }
            first.set(unsafe { block.cast::<*mut u8>().read() });
            length.set(length.get() - 1);
            block
        })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some(list) = list_of(layout) else {
            return unsafe { System.dealloc(block, layout) };
        };
        FREE.with(|lists| {
            let FreeList { first, length } = &lists[list];
            if length.get() == MAX_KEPT {
                return unsafe { System.dealloc(block, layout_of(list)) };
            }
            unsafe { block.cast::<*mut u8>().write(first.replace(block)) };
            length.set(length.get() + 1);
        });
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that the new size makes a valid layout.
        let wanted = unsafe { Layout::from_size_align_unchecked(size, layout.align()) };
        match (list_of(layout), list_of(wanted)) {
            (None, None) => unsafe { System.realloc(block, layout, size) },
            (old, new) if old == new => block,
            _ => unsafe {
                let moved = self.alloc(wanted);
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                    self.dealloc(block, layout);
                }
                moved
            },
        }
    }
}
