//! End-to-end tests, through the public API. They are one program because linking is slow.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `FUSELIFT_TEST_TARGET` | Only the targets whose names, such as `cranelift/avx2`, contain it |
//! | `FUSELIFT_TEST_FILE` | Only the file tests whose `path:function` contains it |
//! | `FUSELIFT_TEST_SEED`, `FUSELIFT_TEST_COUNT` | The first random graph, and how many to try |
//! | `FUSELIFT_TEST_THOROUGH=1` | Object files and WebAssembly get the generated file tests at full size |
//! | `FUSELIFT_TEST_TOOLS=required` | A test that lacks a C compiler, an emulator or Node fails, and is not skipped |

mod check;
mod edge_cases;
#[cfg(feature = "explain")]
mod explain;
#[cfg(any(feature = "object", feature = "wasm"))]
mod exported;
mod files;
mod gradients;
mod imports;
mod large_graphs;
mod layouts;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "object")]
mod objects;
mod partition;
mod products;
mod random;
mod sources;
mod statistics;
mod support;
mod tails;
mod threads;
#[cfg(feature = "wasm")]
mod wasm;
