"""How well the default match rules find labelled duplicates, through import, scan and export.

uv run --with faker==40.83.0 python -m tests.benchmarks.accuracy [--seed N] [--data FOLDER]
"""

import argparse
import csv
import gzip
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import mean

from merge_rules.matching import MatchRules, find_duplicates
from tests.benchmarks.standalone import DATA, Project, synthetic

#: Splink's pairwise F1 at its 0.9 threshold, as published beside the data.
SPLINK = {
    "febrl1": 0.9990,
    "febrl3": 0.9995,
    "fake_1000": 0.9001,
    "historical_50k": 0.8520,
    "pseudo_census": 0.9270,
    "senzing": 0.2955,
}
SYNTHETIC = "crm_synth_10k"
#: The least F1 for each set of organisations.
ORGANISATIONS = {"applicants": 0.90, "chicago_sites": 0.86, "restaurants": 0.95}


def read(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def pairs(labels):
    return sum(n * (n - 1) // 2 for n in Counter(labels).values())


class Tally:
    def __init__(self, entities, members, confidences):
        members = [row for row in members if row["confidence"] in confidences]
        self.true = pairs(entities.values())
        self.found = pairs(row["set_id"] for row in members)
        self.correct = pairs((row["set_id"], entities[row["external_id"]]) for row in members)
        # No pair found is no pair wrong.
        self.precision = self.correct / self.found if self.found else 1
        self.recall = self.correct / self.true
        self.f1 = 2 * self.correct / (self.found + self.true)


def evaluate(contacts):
    """The tallies of the certain and likely sets, and of the certain ones alone."""
    truth = read(contacts.with_suffix(".truth.csv"))
    entities = {row["external_id"]: row["entity"] for row in truth}
    with tempfile.TemporaryDirectory() as folder:
        if not contacts.exists():
            packed, contacts = contacts.with_suffix(".csv.gz"), Path(folder) / contacts.name
            contacts.write_bytes(gzip.decompress(packed.read_bytes()))
        project, sets = Project(folder), Path(folder) / "sets.csv"
        project.dedupe("import", contacts)
        project.dedupe("scan")
        project.dedupe("export", "sets", "--out", sets)
        return report(contacts.stem, entities, read(sets))


def members_of(rules, records):
    """The rows that `export sets` would give, from `merge_rules.matching` alone."""
    return [
        {"set_id": number, "confidence": found.confidence, **records[member]}
        for number, found in enumerate(find_duplicates(rules, records))
        for member in found.members
    ]


def evaluate_organisations(path):
    """Each column is of the kind that it is named after, and `name` is a company's."""
    records, truth = read(path), read(path.with_suffix(".truth.csv"))
    kinds = {name: name for name in records[0] if name != "external_id"} | {"name": "company"}
    rules = MatchRules.from_dict({"fields": [{"field": f, "kind": k} for f, k in kinds.items()]})
    entities = {row["external_id"]: row["entity"] for row in truth}
    return report(path.stem, entities, members_of(rules, records))


def report(name, entities, members):
    both = Tally(entities, members, ("certain", "likely"))
    certain = Tally(entities, members, ("certain",))
    print(
        f"{name:26} precision {both.precision:.4f}  recall {both.recall:.4f}  "
        f"F1 {both.f1:.4f}   certain: precision {certain.precision:.4f}  "
        f"recall {certain.recall:.4f}",
        flush=True,
    )
    return both, certain


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2, help="for the 100,000 synthetic contacts")
    parser.add_argument("--data", help="a folder in which to keep synthetic files between runs")
    options = parser.parse_args()
    results = {name: evaluate(DATA / f"{name}.csv") for name in (*SPLINK, SYNTHETIC)}
    with tempfile.TemporaryDirectory() as folder:
        large, large_certain = evaluate(synthetic(options.data or folder, 100_000, options.seed))
    f1 = {name: both.f1 for name, (both, _) in results.items()}
    certain = [tally for _, tally in results.values()]
    pooled = sum(tally.correct for tally in certain) / sum(tally.found for tally in certain)
    figures = [
        ("Mean F1 of the public sets", mean(f1[name] for name in SPLINK), 0.925),
        ("Worst F1 relative to Splink", min(f1[name] - SPLINK[name] for name in SPLINK), -0.03),
        ("Worst F1 of the synthetic sets", min(f1[SYNTHETIC], large.f1), 0.93),
        ("Pooled precision of certain sets", pooled, 0.9995),
        (
            "Worst recall of certain sets, synthetic",
            min(results[SYNTHETIC][1].recall, large_certain.recall),
            0.60,
        ),
    ]
    for name, least in ORGANISATIONS.items():
        both, sure = evaluate_organisations(DATA / "companies" / f"{name}.csv")
        figures += [
            (f"F1, {name}", both.f1, least),
            (f"Certain precision, {name}", sure.precision, 0.99),
        ]
    for name, value, least in figures:
        print(f"{name}: {value:.4f} (target: at least {least})")
    return any(value < least for _, value, least in figures)


if __name__ == "__main__":
    sys.exit(main())
