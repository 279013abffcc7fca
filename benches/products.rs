//! Times f32 matrix products beside the `matrixmultiply` crate, which uses AVX-512 where the CPU has it.

#[path = "support/runner.rs"]
mod runner;
#[path = "support/table.rs"]
mod table;

use fuselift::ir::Literal;
use fuselift::{Backend, Builder, CompileOptions, DType, Executable, View, ViewMut};

use runner::{Runner, repeat};

/// Rows, depth and columns: squares, the layers of small transformers, a convolution's, and a vector on either side.
const SHAPES: [[usize; 3]; 11] = [
    [16, 16, 16],
    [64, 64, 64],
    [256, 256, 256],
    [1024, 1024, 1024],
    [128, 384, 1536],
    [128, 3072, 768],
    [3136, 64, 256],
    [49, 4608, 512],
    [7, 768, 3072],
    [1, 768, 3072],
    [3072, 768, 1],
];

fn main() {
    let mut runner = Runner::new();
    for shape in SHAPES {
        let name = shape.map(|size| size.to_string()).join("x");
        let one_thread = || CompileOptions::new().threads(1);
        let configurations = [
            ("fused", one_thread(), false),
            ("constant_weights", one_thread(), true),
            ("cranelift", one_thread().backend(Backend::Cranelift), false),
            ("all_threads", CompileOptions::new(), false),
        ];
        for (column, options, is_constant) in configurations {
            let prepare = || {
                let mut product = Product::new(shape);
                let executable = product.compile(&options, is_constant);
                product.check(&executable);
                (product, executable)
            };
            runner.time(&name, column, prepare, |(product, executable), count| {
                repeat(count, || product.call(executable))
            });
        }
        runner.time(
            &name,
            "matrixmultiply",
            || Product::new(shape),
            |product, count| repeat(count, || product.by_crate()),
        );
    }
    runner.finish(
        "Rows x depth x columns, on one thread unless the column is all_threads. Constant weights are packed once.",
    );
}

struct Product {
    shape: [usize; 3],
    a: Vec<f32>,
    b: Vec<f32>,
    result: Vec<f32>,
}

impl Product {
    /// Of small integers, so that every order of summing gives the same result.
    fn new(shape @ [rows, depth, columns]: [usize; 3]) -> Product {
        let mut random = fastrand::Rng::with_seed(0);
        let mut matrix = |length: usize| (0..length).map(|_| f32::from(random.i8(-4..=4))).collect();
        Product { shape, a: matrix(rows * depth), b: matrix(depth * columns), result: vec![0.0; rows * columns] }
    }

    fn compile(&self, options: &CompileOptions, is_constant: bool) -> Executable {
        let ([rows, depth, columns], builder) = (self.shape, Builder::new("product"));
        let (a, given) =
            (builder.input("a", DType::F32, [rows, depth]), builder.input("b", DType::F32, [depth, columns]));
        let b = if is_constant {
            builder.constant(Literal::from_slice(&self.b, &[depth, columns]).unwrap())
        } else {
            given
        };
        builder.output("y", a.matmul(b));
        Executable::compile(&builder.finish().unwrap(), options).unwrap()
    }

    fn check(&mut self, executable: &Executable) {
        self.by_crate();
        let expected = std::mem::replace(&mut self.result, vec![f32::NAN; self.shape[0] * self.shape[2]]);
        self.call(executable);
        assert!(self.result == expected, "the product of {:?} is wrong", self.shape);
    }

    fn call(&mut self, executable: &Executable) {
        let [rows, depth, columns] = self.shape;
        let inputs = [View::new(&self.a, &[rows, depth]).unwrap(), View::new(&self.b, &[depth, columns]).unwrap()];
        executable.call_into(&inputs, &mut [ViewMut::new(&mut self.result, &[rows, columns]).unwrap()]).unwrap();
    }

    fn by_crate(&mut self) {
        let [rows, depth, columns] = self.shape;
        let (a, b, result) = (self.a.as_ptr(), self.b.as_ptr(), self.result.as_mut_ptr());
        let (a_pitch, pitch) = (depth as isize, columns as isize);
        // SAFETY: the three matrices are dense, and have these sizes.
        unsafe { matrixmultiply::sgemm(rows, depth, columns, 1.0, a, a_pitch, 1, b, pitch, 1, 0.0, result, pitch, 1) }
    }
}
