"""How long a corpus takes to read and to edit, in each format.

python -m benchmarks.read_corpus [CASES]
"""

import sys
import tempfile
import time
from pathlib import Path

from noworse.core.shapes import ClassDef, Field, Named, Scalar, Signature
from noworse.testgen.corpus.edit import append_cases, update_cases
from noworse.testgen.corpus.read import read_corpus

TEXT = Scalar("string")
EXPENSE = ClassDef("Expense", (Field("merchant", TEXT), Field("total", Scalar("float"))))
SIGNATURE = Signature("Extract", {"note": TEXT}, Named("Expense"), {"Expense": EXPENSE})


def record(number: int) -> dict[str, object]:
    return {
        "id": f"c{number}",
        "input": {"note": f"Paid {number}.50 at Shop {number}, by card, for the team's lunch."},
        "expect": {"merchant": f"Shop {number}", "total": number + 0.5},
        "tags": ["eu"],
    }


def main() -> None:
    size = int(sys.argv[1]) if sys.argv[1:] else 20_000
    print(f"| {size:,} cases | CPU s to read | CPU s to change one |\n|---|---|---|")
    for suffix in ("jsonl", "json", "csv", "yaml", "xlsx"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"cases.{suffix}")
            append_cases(path, map(record, range(size)), SIGNATURE)
            start = time.process_time()
            cases = read_corpus([path], SIGNATURE)
            read = time.process_time()
            update_cases([(cases[size // 2], {"critical": True})], SIGNATURE)
            print(f"| {suffix} | {read - start:.2f} | {time.process_time() - read:.2f} |")


if __name__ == "__main__":
    main()
