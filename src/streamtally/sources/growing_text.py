"""One text that is still being written, as batches from the parsers that read whole files."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Mapping

import msgspec

from streamtally._errors import InputError, show
from streamtally.events import values
from streamtally.events.batch import Batch
from streamtally.events.fields import Fields
from streamtally.events.limits import MAX_LINES_ABOVE_HEADER, MAX_RECORD_BYTES
from streamtally.events.skips import Skips
from streamtally.sources import delimited, files, header, jsonfiles, text
from streamtally.sources.messages import JsonDecoder
from streamtally.sources.opening import packing_of
from streamtally.sources.user_decoder import LineDecoder

# Rows of another width than their header's may be faulty, or may show a column without a name.
_ROWS_TO_TELL = 3
_NOT_ASCII = bytes(range(128, 256))

# A batch, if there is one, and the number of bytes that are dealt with.
Step = tuple[Batch | None, int]


class TextPosition(msgspec.Struct):
    """How far a text has been read. Fields may be added, with a default."""

    line: int = 1
    depth: int = 0  # of JSON brackets
    encoding: str | None = None  # once the text has shown more than ASCII
    in_long_line: bool = False
    in_counted_line: bool = False
    # The bytes that showed the format and columns: their start, their size, and whether they
    # were taken as the whole text.
    sample: tuple[int, int, bool] | None = None
    table: header.Header | None = None  # of this file, or until that is known, of the one before


class GrowingText:
    """Takes whole records off the front of the bytes that it is shown."""

    def __init__(
        self, name: str, fields: Fields, constants: Mapping[str, str], warn: Callable[[str], None]
    ) -> None:
        self.progress = TextPosition()
        self._name, self._fields, self._constants = name, fields, constants
        self._warn = warn
        self._warned = False
        self.problem: str | None = None  # why the first lines cannot be read, until they can
        self._reader: delimited.Parser | JsonDecoder | LineDecoder | None = None
        self._layout: str | None = None

    def resume(self, progress: TextPosition, read: Callable[[int, int], bytes]) -> None:
        """Goes on from `progress`. `read(start, size)` gives the earlier bytes."""
        if progress.sample is not None:
            start, size, final = progress.sample
            self.progress = TextPosition(encoding=progress.encoding, table=progress.table)
            self._warned = True
            self.take(read(start, size), start, final=final)
            if self._reader is None:
                raise InputError(f"The first lines of {self._name} have changed. Use a new state.")
            progress = msgspec.structs.replace(progress, table=self.progress.table)
        self.progress = progress

    def take(self, raw: bytes, at: int, *, final: bool, idle: bool = False) -> Step:
        """The next batch of `raw`, the unconsumed bytes from `at` on. Raising consumes nothing.

        With `final` no more will come, and with `idle` none has come so far.
        """
        state = msgspec.structs.replace(self.progress)
        if self._reader is None and not (state.in_long_line or state.in_counted_line):
            # A writer that keeps its offset through a truncation leaves a hole of zeros.
            if raw.startswith(bytes(4)):
                return None, len(raw) - len(raw.lstrip(b"\0"))
            self._refuse_other_formats(raw, final)
        encoding = text.Encoding(self._fields.encoding, state.encoding)
        # The last character may be half written.
        encoding.settle(raw if final else raw.rstrip(_NOT_ASCII), self._reader is None)
        state.encoding = encoding.name
        data = _as_utf8(raw, encoding.unless_utf8, final)
        batch, end = None, 0
        if state.in_long_line or state.in_counted_line:
            end = self._rest_of_line(data, state)
        elif self._layout not in jsonfiles.NOT_BY_LINE and self._starts_too_long(data):
            batch = self._skip_long_line(data, state)
            end = self._rest_of_line(data, state)
        elif self._reader is not None:
            batch, end = self._records(data, state, final, idle)
        else:
            batch, end = self._first_records(data, state, final, idle)
            if self._reader is not None:
                state.sample = (at, len(raw), final)
        if batch is not None:
            batch.skipped.refuse_ambiguous()
            batch.skipped.cautions |= encoding.cautions(self._name)
        if encoding.unless_utf8:
            end = len(data[:end].decode().encode(encoding.unless_utf8, "replace"))
        if end or batch is not None:
            self.progress = state
        elif state.sample != self.progress.sample:
            self._reader = self._layout = None
        return batch, end

    def _refuse_other_formats(self, raw: bytes, final: bool) -> None:
        files.refuse_other_formats(raw, self._name)
        packing = packing_of(raw)
        if packing or (files.is_parquet(raw) and (final or len(raw) > 4)):
            kinds = {None: "a Parquet file", "zip": "a workbook or a zip archive"}
            raise InputError(
                f"{self._name} is {kinds.get(packing, f'compressed with {packing}')}, and only "
                "plain text can be watched as it grows. Read it with streamtally report."
            )

    def _starts_too_long(self, data: bytes) -> bool:
        return len(data) > MAX_RECORD_BYTES and data.find(b"\n", 0, MAX_RECORD_BYTES + 1) < 0

    def _skip_long_line(self, data: bytes, state: TextPosition) -> Batch:
        skipped, where = Skips(), f"{self._name}, line {state.line}"
        skipped.add(
            "too_large", 1, where, show(values.spell(data[:200])), "Write one event a line."
        )
        state.in_long_line = True
        return Batch(range(0), skipped=skipped)

    def _rest_of_line(self, data: bytes, state: TextPosition) -> int:
        end = data.find(b"\n") + 1
        if state.in_counted_line and data[: end or None].strip():
            self._warn(
                f"{self._name}, line {state.line} was read before it was whole. "
                "The rest of it is passed over."
            )
            state.in_long_line, state.in_counted_line = True, False
        if end:
            state.line += 1
            state.in_long_line = state.in_counted_line = False
        return end or len(data)

    def _first_records(self, data: bytes, state: TextPosition, final: bool, idle: bool) -> Step:
        body = data.removeprefix(codecs.BOM_UTF8)
        if len(body) > 256 or final:
            files.refuse_odd_text(body, self._name)
        last_chance = final or len(body) > MAX_RECORD_BYTES
        try:
            start = self._settle(body, state, final, last_chance)
        except InputError as error:
            if last_chance or text.count_lines(body) > MAX_LINES_ABOVE_HEADER:
                raise
            # What has come may be only a title or a banner.
            self.problem = f"Nothing can be counted so far. {error}"
            if not self._warned:
                self._warned = True
                self._warn(self.problem)
            return None, 0
        self.problem = None
        if start is None:
            return None, len(data) if last_chance and not body.strip() else 0
        batch, end = self._records(body[start:], state, final, idle)
        return batch, len(data) - len(body) + start + end

    def _settle(
        self, data: bytes, state: TextPosition, final: bool, last_chance: bool
    ) -> int | None:
        """Makes the reader and tells where the rows start, unless it is too early to tell."""
        head = data if final else data[: text.after_last_line(data)]
        if not head.strip() and jsonfiles.layout(data) in jsonfiles.NOT_BY_LINE:
            head = data if jsonfiles.split(data, 0, b"[" in data[:1], self._name)[0] else head
        if not head.strip():
            return None
        if layout := jsonfiles.layout_for(head, self._fields):
            records = head.rstrip().split(b"\n")
            if layout in jsonfiles.NOT_BY_LINE:
                records = jsonfiles.split(data, 0, layout == "array", self._name)[0]
                if not records and layout == "array":
                    if final and jsonfiles.split(data, 0, True, self._name)[2]:
                        raise jsonfiles.never_closed(self._name)
                    return None
            decoder = jsonfiles.decoder_for(records, self._name, self._fields, self._constants)
            self._reader, self._layout = decoder, layout
            return 0
        inherited = state.table and header.continued(head, state.table, self._fields)
        found = inherited or header.find(head, self._fields, self._name)
        parser = delimited.Parser(found, self._name, self._fields, self._constants)
        if not (inherited or last_chance or self._rows_confirm(found, head)):
            return None
        self._reader, state.table = parser, found
        if inherited:
            if not self._warned:
                self._warn(f"{self._name} starts again with no header, so the last one serves.")
            return 0
        state.line += found.lines - (not head[: found.size].endswith(b"\n"))
        state.in_counted_line = not head[: found.size].endswith(b"\n")
        return found.size

    def _rows_confirm(self, found: header.Header, head: bytes) -> bool:
        lines = head[found.size :].split(b"\n", MAX_LINES_ABOVE_HEADER)
        rows = [header.split(values.decode(ln), found.separator) for ln in lines if ln.strip()]
        if len(rows) >= _ROWS_TO_TELL:
            return True
        written = header.find(head[: found.size], self._fields, self._name).names
        return len(written) in map(len, rows)

    def _records(self, data: bytes, state: TextPosition, final: bool, idle: bool) -> Step:
        reader = self._reader
        if isinstance(reader, JsonDecoder | LineDecoder) and self._layout in jsonfiles.NOT_BY_LINE:
            return self._values(reader, data, state, final)
        if final:
            end = len(data)
        elif isinstance(reader, delimited.Parser):
            end = reader.cut_past_stray_quote(data) if idle else reader.cut(data)
        else:
            end = text.after_last_line(data)
        if not end:
            return None, 0
        block = data[:end]
        lines = text.count_lines(block)
        if isinstance(reader, delimited.Parser):
            batch = reader.parse(b"".join(reader.parts(block)), state.line, lines)
        else:
            assert reader is not None
            batch, _ = reader.decode_lines(block, state.line, f"{self._name}, line")
        state.line += lines
        state.in_counted_line = not block.endswith(b"\n")
        return batch, end

    def _values(
        self, decoder: JsonDecoder | LineDecoder, data: bytes, state: TextPosition, final: bool
    ) -> Step:
        array = self._layout == "array"
        records, end, state.depth = jsonfiles.split(data, state.depth, array, self._name)
        if len(data) - end > MAX_RECORD_BYTES:
            raise text.too_long(self._name)
        if final and array and state.depth:
            raise jsonfiles.never_closed(self._name)
        if unfinished := final and bool(data[end:].strip()):
            records, end = [*records, data[end:]], len(data)
        if not records:
            return None, end
        rows = range(state.line, state.line + len(records))
        state.line += len(records)
        return decoder.decode(records, rows, f"{self._name}, record", unfinished=unfinished), end


def _as_utf8(raw: bytes, encoding: str | None, final: bool) -> bytes:
    """The text as `text.chunks` gives it, but with its BOM, so that positions carry over."""
    data = raw
    if encoding:
        data = (
            codecs.getincrementaldecoder(encoding)("replace").decode(raw).encode(errors="replace")
        )
    if b"\r" not in data:
        return data
    # The LF of a last CR may be yet to come.
    return text.without_lone_returns(data if final else data.removesuffix(b"\r"))
