//! A working folder with the files that a page speaks of.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;

use crate::pages::{Page, root};

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    /// It has the page's own functions and C program, and stand-ins for the reader's model and inputs.
    pub fn for_page(page: &Page) -> Folder {
        let folder = Folder::new();
        std::os::unix::fs::symlink(root().join("benches"), folder.path().join("benches")).unwrap();
        let shape: &[&str] =
            if page.text.contains("--dim batch_size") { &["batch_size", "sequence_length"] } else { &["4"] };
        folder.write("model.onnx", onnx("Neg", &[("x", FLOAT, Some(shape))], "y"));
        let header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (4,), }\n";
        for name in ["x.npy", "a.npy", "b.npy"] {
            folder.write(name, [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header, &[0; 16]].concat());
        }
        for block in page.blocks() {
            if let Some(name) = block.function() {
                folder.write(&format!("{name}.fl"), block.text);
            } else if block.language == "c" {
                folder.write("main.c", block.text);
            }
        }
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path().join(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path().join(name)).unwrap()
    }

    /// Returns what it printed.
    #[track_caller]
    pub fn succeeds(&self, command: &str) -> String {
        let output = self.shell(command);
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn shell(&self, command: &str) -> Output {
        let programs = Path::new(env!("CARGO_BIN_EXE_fuselift")).parent().unwrap();
        let search_path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        Command::new("sh").args(["-c", command]).env("PATH", search_path).current_dir(self.path()).output().unwrap()
    }
}

pub const FLOAT: u8 = 1;
pub const INT64: u8 = 7;

/// An input's name, its element type, and its sizes as numbers or names.
pub type Input<'a> = (&'a str, u8, Option<&'a [&'a str]>);

/// A model of one op in opset 18. The numbers are those of the fields in onnx.proto.
pub fn onnx(op: &str, inputs: &[Input], output: &str) -> Vec<u8> {
    let size = |size: &&str| field(1, size.parse().map_or_else(|_| field(2, size), |number| vec![1 << 3, number]));
    let (mut node, mut graph) = ([field(2, output), field(4, op)].concat(), field(12, field(1, output)));
    for &(name, element, shape) in inputs {
        let shape = shape.map(|sizes| field(2, Vec::from_iter(sizes.iter().flat_map(size))));
        let tensor_type = field(1, [vec![1 << 3, element], shape.unwrap_or_default()].concat());
        graph.extend(field(11, [field(1, name), field(2, tensor_type)].concat()));
        node.extend(field(1, name));
    }
    [field(7, [field(1, node), graph].concat()), field(8, [2 << 3, 18])].concat()
}

fn field(number: u8, contents: impl AsRef<[u8]>) -> Vec<u8> {
    let contents = contents.as_ref();
    [&[number << 3 | 2, i8::try_from(contents.len()).unwrap() as u8], contents].concat()
}
