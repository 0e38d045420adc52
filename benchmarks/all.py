"""Every benchmark in turn, each in a process of its own. Hours on two cores.

python benchmarks/all.py DATA [NAME ...]
"""

import argparse
import subprocess
import sys
from pathlib import Path

#: Each script's arguments, with {} for the data folder.
BENCHMARKS = {
    "extraction": ["{}", "--int8"],
    "fidelity": ["{}/imagewoof/val"],
    "views": ["{}"],
    "overheads": ["{}"],
    "scale": [],
    "zeroshot_scale": [],
    "limits": [],
    "plsa": [],
    "phog": [],
    "faults": [],
    "wrong_labels": ["{}"],
    "off_topic": ["{}"],
    "findings": ["{}"],
    "copies": ["{}"],
    "quality": ["{}"],
    "cleaning": ["{}"],
    "labelling": ["{}"],
    "selection": ["{}"],
    "search": ["{}"],
    "typicality": ["{}"],
    "retrieval": ["{}"],
    "zeroshot": ["{}"],
    "zeroshot_tables": ["{}"],
    "mnist_prototypes": ["{}"],
    "clustering": ["{}"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="laid out as docs/benchmarks.md says")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}")
    options, failed = parser.parse_args(), []
    for name in options.names or BENCHMARKS:
        print(f"\n## {name}\n", flush=True)
        arguments = [argument.format(options.data) for argument in BENCHMARKS[name]]
        if subprocess.call([sys.executable, Path(__file__).with_name(f"{name}.py"), *arguments]):
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
