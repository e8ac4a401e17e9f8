"""The phases that choose the pairs, learn the statistics from a sample of them, and score them.

A pair belongs to the part that has read its first record. The other is sent to that part.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from crm_merge.matching.scan_phases.part import Part, grouped, joined
from crm_merge.matching.scan_phases.reading import own_table
from merge_rules.matching import RecordTable, Statistics, block, counting, table_arrays
from merge_rules.matching.hashing import Arrays, Indexes
from merge_rules.matching.learn import learn_from_sample, random_pairs, sample_step
from merge_rules.matching.search import matching_pairs

#: A part is compared with about this many records of other parts at a time.
_PARTNERS_AT_ONCE = 50_000
_NO_POSITIONS = np.zeros(0, np.int64)


def find_pairs(part: Part) -> None:
    """Pair the records that share a key, and find the plain copies, in one range of hashes."""
    if holders := part.take_renumbered("key holders"):
        pairs = block.distinct_pairs([block.pairs_in(holders)])
        part.send_divided("found pairs", part.holder_of(pairs >> 32), {"pair": pairs})
    if signed := part.take_renumbered("signatures"):
        copies = counting.copies_among(signed)
        part.send_divided("copies", part.holder_of(copies), {"record": copies})


def collect_pairs(part: Part) -> int:
    """Keep each of this part's pairs once, and ask for their other records. Return how many."""
    if not (found := part.take_joined("found pairs")):
        return 0
    pairs = block.distinct_pairs([found["pair"]])
    part.send("pairs", part.number, {"pair": pairs})
    right = block.unpacked(pairs)[1]
    wanted = {"record": right, "place": np.arange(len(pairs), dtype=np.uint32)}
    part.send_divided("wanted", part.holder_of(right), wanted)
    return len(pairs)


def send_records(part: Part) -> None:
    """Send this part's records to be compared and to be learnt from, and count their values."""
    table, (start, end) = own_table(part), part.starts[part.number : part.number + 2]
    first_pairs = np.cumsum([0, *part.results("collect pairs")])
    step = sample_step(int(first_pairs[-1]))
    sampled = [side[(side >= start) & (side < end)] for side in random_pairs(int(part.starts[-1]))]
    for owner, wanted in part.take("wanted"):
        if owner != part.number:
            part.send("partners", owner, _with_positions(table, start, wanted["record"]))
        sampled.append(wanted["record"][(wanted["place"] + first_pairs[owner]) % step == 0])
    for _sender, own in part.read("pairs"):
        sample = own["pair"][-first_pairs[part.number] % step :: step]
        part.send("sample pairs", 0, {"pair": sample})
        sampled.append(sample >> 32)
    part.send("sample records", 0, _with_positions(table, start, np.concatenate(sampled)))
    copies = part.take_joined("copies").get("record", _NO_POSITIONS) - start
    part.send_by_hash("value counts", "hash", counting.value_counts(table, copies))
    part.send_by_hash("value holders", "hash", counting.value_holders(table))


def count_values(part: Part) -> None:
    """Add up the counts in one range of hashes."""
    none = np.zeros(0, np.uint64)
    counted = part.take_joined("value counts") or {"hash": none, "count": none}
    held = part.take_joined("value holders") or {"hash": none, "holder": none}
    part.send("common values", 0, counting.common_values(counted, held))


def learn(part: Part) -> None:
    records, pairs = int(part.starts[-1]), sum(part.results("collect pairs"))
    common = part.take_joined("common values")
    statistics = Statistics(hashes=common["hashes"], counts=common["counts"])
    table, positions = _joined_table(part, [piece for _, piece in part.take("sample records")])
    sample = block.unpacked(part.take_joined("sample pairs").get("pair", _NO_POSITIONS))
    statistics = learn_from_sample(
        table,
        statistics,
        _among(positions, *sample),
        _among(positions, *random_pairs(records)),
        records,
        sample_step(pairs),
    )
    part.write(partial(part.config.store_statistics, statistics))


def compare(part: Part) -> None:
    """Score this part's pairs, and pass on those that match."""
    if not (pairs := part.take_joined("pairs")):
        return
    left, right = block.unpacked(pairs["pair"])
    by_holder = dict(grouped(part.holder_of(right)))
    ((_sender, own),) = part.read("table")
    own = own | {"positions": np.arange(*part.starts[part.number : part.number + 2])}
    matches = []
    for partners in _batches(part):
        table, positions = _joined_table(part, [own, *partners.values()])
        holders = sorted({part.number, *partners} & by_holder.keys())
        chosen = np.concatenate([_NO_POSITIONS, *map(by_holder.pop, holders)])
        sides = _among(positions, left[chosen], right[chosen])
        one, two, scores = matching_pairs(table, part.config.statistics, *sides)
        matches.append({"pair": block.packed(positions[one], positions[two]), "score": scores})
    part.send("matches", 0, joined(matches))


def _batches(part: Part) -> Iterator[dict[int, Arrays]]:
    """The other parts' records by sender, a limited number at a time. There is always a batch."""
    batch: dict[int, Arrays] = {}
    for sender, piece in part.take("partners"):
        if sum(len(each["positions"]) for each in batch.values()) >= _PARTNERS_AT_ONCE:
            yield batch
            batch = {}
        batch[sender] = piece
    yield batch


def _with_positions(table: RecordTable, start: int, positions: Indexes) -> Arrays:
    """These records of the part that begins at `start`, each once."""
    own = np.flatnonzero(np.bincount(positions - start))
    return table_arrays.to_arrays(table, own) | {"positions": (own + start).astype(np.uint32)}


def _joined_table(part: Part, pieces: list[Arrays]) -> tuple[RecordTable, Indexes]:
    positions = np.concatenate([piece["positions"] for piece in pieces]).astype(np.int32)
    return table_arrays.from_arrays(part.config.rules, pieces), positions


def _among(positions: Indexes, left: Indexes, right: Indexes) -> tuple[Indexes, Indexes]:
    """Where the records of these pairs are in a table of the records at `positions`."""
    return np.searchsorted(positions, left), np.searchsorted(positions, right)
