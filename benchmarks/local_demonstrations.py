"""What demonstrations picked at random, with no optimizer, do for the key-less example.

python -m benchmarks.local_demonstrations
"""

from noworse.harness.providers.local.host import LocalHost
from testkit.local_example import ROOT, measure

RUNS = [("Smol360M", 0), ("Smol135M", 0), ("Smol135M", 4), ("Smol135M", 6)]


def main() -> None:
    with LocalHost(ROOT, print) as host:
        for client, demonstrations in RUNS:
            passed, cases, usd = measure(host, client, demonstrations)
            print(
                f"{client}, {demonstrations} demonstrations: {passed} of {cases}, "
                f"{usd / passed * 1e6:.1f} USD per million completed cases"
            )


if __name__ == "__main__":
    main()
