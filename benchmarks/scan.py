"""How `noworse scan` grows with a code base, beside the cost of only reading the same files.

    python -m benchmarks.scan [FILES ...]

The trees are synthetic: 4 KB slices of the standard library, with a model id in one file of 50.
"""

import json
import sys
import sysconfig
import tempfile
from pathlib import Path

from benchmarks.workload import measure

FILE_BYTES = 4096
PLANT_EVERY = 50
SCAN = "from noworse.harness.cli import main; main(['scan', '--json'])"
READ = "import pathlib\nfor path in pathlib.Path().rglob('*.py'): path.read_bytes()"


def build(root: Path, files: int) -> None:
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    code = b"".join(path.read_bytes() for path in library)
    (root / ".gitignore").write_text("".join(f"*.out{n}\nbuild{n}/\n" for n in range(50)))
    for number in range(files):
        path = root / f"p{number // 1000}" / f"m{number // 20}" / f"f{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        start = number * FILE_BYTES % (len(code) - FILE_BYTES)
        call = b"" if number % PLANT_EVERY else b'\nask(model="gpt-4o")\n'
        path.write_bytes(code[start : start + FILE_BYTES] + call)


def main(sizes: list[int]) -> None:
    print("  files  scan CPU s  read CPU s  ratio  found/planted")
    for files in sizes:
        with tempfile.TemporaryDirectory() as folder:
            build(Path(folder), files)
            reading = measure(sys.executable, "-c", READ, cwd=Path(folder)).cpu
            scanning, _, _, output = measure(sys.executable, "-c", SCAN, cwd=Path(folder))
        tally = f"{len(json.loads(output)['models'])}/{len(range(0, files, PLANT_EVERY))}"
        print(f"{files:7,}  {scanning:10.2f}  {reading:10.2f}  {scanning / reading:5.1f}  {tally}")


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [500, 5_000, 50_000])
