"""Checks the log against its seals. It trusts nothing but the public keys and seals it is given."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import islice

from fastavro.schema import to_parsing_canonical_form

from remit.client.oversight import LogFault, Unsealed, Verified
from remit.codec import Undecodable
from remit.entries import Reader
from remit.errors import RemitError
from remit.log import Stored
from remit.signing import as_text
from remit.vault import key_bytes
from remit_audit import merkle, seals
from remit_audit.seals import MARK_BYTES, SEALS
from remit_schemas.events.audit import Sealed, Span


@dataclass
class Report:
    seals: int = 0
    records: int = 0
    sealed_at: int | None = None
    faults: list[LogFault] = field(default_factory=list)
    unsealed: list[Unsealed] = field(default_factory=list)

    def view(self) -> Verified:
        return Verified(not self.faults, **vars(self))


def trusted_keys(listed: str) -> set[bytes]:
    if not (texts := listed.replace(",", " ").split()):
        raise RemitError(
            "No key is trusted. Give the audit service's public key with --public-key, or in "
            "REMIT_SEAL_PUBLIC_KEYS. Its operator has it from `remit audit key`."
        )
    return {key_bytes(text, "A public key", "`remit audit key` prints it.") for text in texts}


def verify(reader: Reader, trusted: Collection[bytes], kept: Sequence[Sealed] = ()) -> Report:
    """`kept` are seals from elsewhere, which the log must still have."""
    report = Report()
    for partition in sorted({*range(reader.log.partitions), *(seal.partition for seal in kept)}):
        chain = _Chain(partition, trusted, [s for s in kept if s.partition == partition], report)
        if partition < reader.log.partitions:
            _verify_partition(reader, chain, report)
        else:
            chain.finish()
    return report


def _verify_partition(reader: Reader, chain: "_Chain", report: Report) -> None:
    partition = chain.partition
    with ExitStack() as opened:
        # Each read takes its end when it begins, so the records' ends lie past the last seal.
        logs: dict[str, Iterator[Stored]] = {
            topic: opened.enter_context(closing(reader.log.read(topic, partition)))
            for topic in seals.topics_of(partition)
        }
        for seal in chain.follow(seals.read_seals(reader, partition)):
            report.faults += _changed_schemas(reader, seal)
            for span in seal.spans:
                if span.marks and span.topic in logs:
                    if fault := _check(span, partition, logs[span.topic]):
                        report.faults.append(fault)
                        del logs[span.topic]  # What follows can no longer be numbered.
                    else:
                        report.records += seals.size(span)
        for topic, records in logs.items() if chain.is_whole else ():
            if count := sum(1 for _ in records):
                report.unsealed.append(Unsealed(topic, partition, count))


class _Chain:
    def __init__(
        self, partition: int, trusted: Collection[bytes], kept: list[Sealed], report: Report
    ) -> None:
        self.partition, self._trusted, self._report = partition, trusted, report
        self._kept = {seal.number: seals.digest(seal) for seal in kept}
        self._number, self._previous = 0, b""
        self._stranger: Sealed | None = None
        """The first seal since the last that a trusted key signed, and so vouched for."""
        self.is_whole = True

    def follow(self, found: Iterator[Sealed]) -> Iterator[Sealed]:
        try:
            for seal in found:
                if problem := self._problem(seal):
                    return self._fail(self._number, problem)
                self._stranger = None if seal.signer in self._trusted else self._stranger or seal
                self._number, self._previous = self._number + 1, seals.digest(seal)
                self._report.seals += 1
                self._report.sealed_at = max(seal.at, self._report.sealed_at or 0)
                yield seal
        except Undecodable as error:
            return self._fail(self._number, f"The record here is no seal. {error}")
        return self.finish()

    def finish(self) -> None:
        if seal := self._stranger:
            problem = (
                f"It was signed by {as_text(seal.signer)}, and no trusted key signed it or a later "
                "one. If that key is yours, give it with --public-key."
            )
            self._fail(seal.number, problem)
        elif (last := max(self._kept, default=-1)) >= self._number:
            self._fail(self._number, f"The seals end here, but seal {last} was kept elsewhere.")

    def _problem(self, seal: Sealed) -> str:
        if not seals.is_intact(seal):
            return "Its signature does not hold, so it was changed."
        if (seal.partition, seal.number) != (self.partition, self._number):
            return f"Seal {seal.number} of partition {seal.partition} stands in its place."
        if seal.previous != self._previous:
            return "It names another seal than the one before it."
        if self._kept.get(seal.number) not in (None, seals.digest(seal)):
            return "It differs from the one kept elsewhere, so the log was rewritten up to here."
        return ""

    def _fail(self, number: int, problem: str) -> None:
        self._report.faults.append(LogFault(SEALS.name, self.partition, number, None, problem))
        self.is_whole = False


def _check(span: Span, partition: int, log: Iterator[Stored]) -> LogFault | None:
    size = seals.size(span)
    hashed = [(merkle.leaf(r.key, r.headers, r.value), r.offset) for r in islice(log, size)]
    if len(hashed) == size and merkle.root([leaf for leaf, _ in hashed]) == span.root:
        return None
    first = span.end - size
    for index, (leaf, offset) in enumerate(hashed):
        if not span.marks.startswith(leaf[:MARK_BYTES], index * MARK_BYTES):
            problem = "It is not what was sealed: a record was changed, removed, added or moved."
            return LogFault(span.topic, partition, first + index, offset, problem)
    if len(hashed) < size:
        problem = "It was sealed, and the partition now ends before it."
        return LogFault(span.topic, partition, first + len(hashed), None, problem)
    problem = f"One of the {size:,} records from here on was changed."
    return LogFault(span.topic, partition, first, hashed[0][1], problem)


def _changed_schemas(reader: Reader, seal: Sealed) -> Iterator[LogFault]:
    """The same bytes would say something else under another schema."""
    for number, text in seal.schemas.items():
        try:
            now = reader.codec.schema_text(b"\0" + int(number).to_bytes(4))
        except Undecodable:
            now = '"null"'
        if len({to_parsing_canonical_form(json.loads(each)) for each in (now, text)}) > 1:
            problem = f"The registry no longer has schema {number} as this seal recorded it."
            yield LogFault(SEALS.name, seal.partition, seal.number, None, problem)
