//! Options, and the names that they give.

use crate::support::{ADD, Folder, PRINTED_SUM, RUN_ADD};

#[test]
fn prints_the_same_result_with_every_option() {
    let folder = Folder::new();
    let by_name = format!("--features {}", fuselift::FeatureSet::host());
    let backends = ["--backend interpreter", "--backend cranelift", "--features baseline", by_name.as_str()];
    for options in ["", "--no-fuse", "--fast-math", "--threads 3", "--dim n=2"].into_iter().chain(backends) {
        assert_eq!(folder.succeeds(&format!("{RUN_ADD} {options}")), PRINTED_SUM, "{options}");
    }
}

#[test]
fn takes_awkward_paths() {
    let folder = Folder::new();
    folder.write("my model.FL", ADD);
    folder.write("lr=0.1 x.NPY", folder.read("x.npy"));
    assert_eq!(folder.succeeds("run my+model.FL --input=x=lr=0.1+x.NPY --input bias=bias.npy"), PRINTED_SUM);
}

#[test]
fn lists_the_valid_names() {
    let folder = Folder::new();
    let valid = "the model's inputs are: 'x', 'bias'";
    folder.fails("run add.fl --input x=x.npy", 1, "missing input 'bias'");
    folder.fails("run add.fl", 1, valid);
    folder.fails("run add.fl --input X=x.npy", 1, &format!("invalid input 'X'; {valid}"));
    folder.fails(&format!("{RUN_ADD} --input x=x.npy"), 1, &format!("input 'x' is given twice; {valid}"));
    folder.fails("bench add.fl --dim m=4", 1, "invalid dimension 'm'; the model's symbolic dimensions are: 'n'");
    folder.fails(&format!("{RUN_ADD} --dim n=4"), 1, "--dim n=4 disagrees");
}

#[test]
fn chooses_among_functions() {
    let folder = Folder::new();
    folder.write("add.fl", format!("func other(x: f32[3]) -> (y) {{\n y = -x\n}}\n{ADD}"));
    assert_eq!(folder.succeeds(&format!("{RUN_ADD} --function add")), PRINTED_SUM);
    folder.fails(RUN_ADD, 1, "'other', 'add'");
    folder.fails(&format!("{RUN_ADD} --function sub"), 1, "'other', 'add'");
}

#[test]
fn a_wrong_command_line_exits_with_2() {
    let folder = Folder::new();
    folder.fails("", 2, "Usage");
    folder.fails("run add.fl --input x.npy", 2, "x=data/x.npy");
    folder.fails("run add.fl --threads 0", 2, "1 or more");
    folder.fails("bench add.fl --dim n=-1", 2, "0 or more");
    folder.fails("run add.fl --backend llvm", 2, "cranelift");
    folder.fails("dump add.fl --stage ast", 2, "simplified");
}

#[test]
fn refuses_features_that_the_cpu_lacks() {
    if fuselift::FeatureSet::Avx512.is_available() {
        return println!("skipped: this CPU has AVX-512");
    }
    Folder::new().fails(&format!("{RUN_ADD} --features avx512"), 1, "avx512");
}
