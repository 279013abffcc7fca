"""Writes the inputs that a fuzz target starts from, and a dictionary. Usage: seeds.py TARGET FOLDER FUSELIFT"""

import re
import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LARGEST = 8000
AWKWARD = [str(number) for number in (-1, 0, 17, 2**16, 2**31, 2**40, 2**62, 2**63 - 1, -(2**63), 2**64, 1e308)]


def functions() -> Iterator[bytes]:
    """Each function of the file tests, without comments."""
    for path in sorted((ROOT / "tests").rglob("*.fl")):
        text = re.sub(r"(?m)^\s*#.*\n", "", path.read_text())
        yield from (part.encode() for part in re.split(r"(?m)^(?=func )", text) if part.strip())


def models() -> Iterator[bytes]:
    """The standard's cases, also with all inputs but the first as initializers, which import reads."""
    import onnx
    from onnx.backend.test.loader import load_model_tests

    for case in load_model_tests(kind="node"):
        yield case.model.SerializeToString()
        graph = case.model.graph
        for declared, value in list(zip(graph.input, case.data_sets[0][0]))[1:]:
            if hasattr(value, "dtype"):
                graph.initializer.append(onnx.numpy_helper.from_array(value, declared.name))
                graph.input.remove(declared)
        yield case.model.SerializeToString()


def modules(folder: Path, fuselift: str) -> Iterator[bytes]:
    source, module = folder.parent / "seed.fl", folder.parent / "seed.flm"
    for position, text in enumerate(functions()):
        if position % 8 == 0 or b"yield" in text:
            source.write_bytes(text)
            command = [fuselift, "compile", str(source), "-o", str(module), "--variants", "0", "--target", "baseline"]
            if subprocess.run(command, capture_output=True, check=False).returncode == 0:
                yield module.read_bytes()


def expressions() -> Iterator[bytes]:
    from fuselift._evaluate.expression import _FUNCTIONS, _REDUCTIONS

    yield from (f"{name}({', '.join('abi'[:count])})".encode() for name, count in _FUNCTIONS.items())
    yield from (f"{name}(a * 2, axis=0)".encode() for name in _REDUCTIONS)
    operators = ("+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^", "==", "!=", "<", "<=")
    yield from (f"(i {operator} 3) {operator} -{name}".encode() for operator in operators for name in "bl2")


def main() -> None:
    warnings.simplefilter("ignore")
    target, folder, fuselift = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
    folder.mkdir(parents=True)
    makers = {"text": functions(), "onnx": models(), "module": modules(folder, fuselift), "evaluate": expressions()}
    words = set(AWKWARD)
    for number, seed in enumerate(seed for seed in dict.fromkeys(makers[target]) if len(seed) <= LARGEST):
        (folder / f"seed-{number}").write_bytes(seed)
        words.update(word.decode() for word in re.findall(rb"\b[a-zA-Z]\w{2,20}(?=[(=\[])", seed))
    folder.with_name("words").write_text("".join(f'"{word}"\n' for word in sorted(words)))


if __name__ == "__main__":
    main()
