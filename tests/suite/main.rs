//! End-to-end tests, through the public API. They are one program because linking is slow.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `FUSELIFT_TEST_TARGET` | Only the targets whose names, such as `cranelift/avx2`, contain it |
//! | `FUSELIFT_TEST_FILE` | Only the file tests whose `path:function` contains it |
//! | `FUSELIFT_TEST_SEED`, `FUSELIFT_TEST_COUNT` | The first random graph, and how many to try |

mod files;
mod gradients;
mod imports;
mod large_graphs;
mod layouts;
#[cfg(feature = "ndarray")]
mod ndarray;
mod partition;
mod random;
mod support;
mod tails;
mod threads;
