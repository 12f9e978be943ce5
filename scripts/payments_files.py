"""Write the tables of the payments demo as CSV files, which the tutorial starts from."""

import argparse
from pathlib import Path

from fewhop.training.data.sources.public.payments import generate_payments


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder for the files")
    folder = parser.parse_args().folder
    if folder.exists():
        parser.error(f"{folder} exists. Name a new folder.")
    folder.mkdir(parents=True)

    graph = generate_payments()
    frames = {name: table["file"] for name, table in graph["tables"].items() if "file" in table}
    frames["labels"] = graph["tasks"]["fraud"]["file"]
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
        print(f"Wrote {name}.csv, with {len(frame):,} rows.")


if __name__ == "__main__":
    main()
