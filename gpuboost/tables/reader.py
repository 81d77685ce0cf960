"""Reads a table's columns as numbers, codes, texts or vectors, as their fields prescribe."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gpuboost.runtime.notices import warn
from gpuboost.runtime.threads import lazy
from gpuboost.tables import values, vectors
from gpuboost.tables.fields import OTHER, UNSEEN, Field, Reading
from gpuboost.tables.parsing import spellings
from gpuboost.tables.parsing.forms import Chosen, Forms, Unreadable, strays_among
from gpuboost.tables.sources import Source
from gpuboost.tables.values import Kind

if TYPE_CHECKING:
    import pyarrow as pa

    from gpuboost.tables.columns import Column

_FEW_TEXTS = 200
_BATCH_ROWS = 10  # fewer say nothing of their column


class Reader:
    """Converts the slices of a source, column by column, during one pass over it.

    A *stray* is a cell that spells no value in a column of numbers or times. It counts as missing,
    unless the reader is `strict`, as that of a target is.
    """

    def __init__(self, source: Source, strict: bool = False) -> None:
        self.source, self.strict = source, strict
        self.first_row = 0  # of the slice in hand
        self._strays: list[str] = []  # of the column in hand

    @lazy
    def forms(self) -> Forms:
        return Forms() if self.source.origin is None else self.source.origin.forms

    def numbers(self, fields: Sequence[Field], columns: Sequence["Column"]) -> list[np.ndarray]:
        """Return each column as float64 of shape (rows,), with NaN for missing values."""
        found: dict[int, np.ndarray] = {}
        for last_try in (False, True):
            for c, (field, column) in enumerate(zip(fields, columns, strict=True)):
                if c in found:
                    continue
                try:
                    found[c] = self._numbers(field, column, last_try)
                except Unreadable as fault:
                    if last_try or not fault.forms:
                        row = min(rows_of([fault.text], column), default=0)
                        place = self.source.place(self.first_row + row)
                        has_options = self.source.origin is not None
                        raise fault.explained(
                            field.name, _kind(field), place, has_options
                        ) from None
        return [found[c] for c in range(len(fields))]

    def _reading(self, field: Field) -> Reading:
        return field.reading.overruled(self.source.declared)

    def _numbers(self, field: Field, column: "Column", last_try: bool) -> np.ndarray:
        if field.unused:
            return np.full(len(column), np.nan)
        if field.kind == "ordinal":
            codes = self.codes(field, column)
            return np.where(codes < 0, np.nan, codes)
        self._strays = []
        if isinstance(column, list):
            numbers = self._of_cells(field, column, last_try)
        else:
            numbers = self._of_array(field, column, last_try)
        if self._strays:
            self._check_strays(field, column, int(np.sum(~np.isnan(numbers))))
        if missing := self._reading(field).missing_numbers():
            return np.where(np.isin(numbers, missing), np.nan, numbers)
        return numbers

    def _check_strays(self, field: Field, column: "Column", n_values: int) -> None:
        """Warn of the strays that training never met. Refuse a column that is mostly new and
        different strays, if training had few: it is probably another column."""
        new = [one for one in self._strays if spellings.cleaned(one) not in field.codes]
        if not new or field.vocabularies:
            return
        rows = rows_of(new, column)
        cell = column[rows[0]]
        text = cell if isinstance(cell, str) else cell.as_py()
        had_few = field.closed or not field.levels
        if had_few and len(new) >= _BATCH_ROWS and len(rows) > n_values:
            raise Unreadable(text)
        self.warn_of_stray(field, text, self.source.place(self.first_row + rows[0]))

    def warn_of_stray(self, field: Field, text: str, place: str) -> None:
        """Warn, once for a column, that some of its cells spell no value."""
        fate = f"missing in the {_kind(field)}s"
        fate += ", and as levels beside them" if field.is_category else ""
        self._warn(
            f"Column {field.name!r} has cells that spell no {_kind(field)}, such as "
            f"{text[:60]!r}{place}. They count as {fate}."
        )

    def _of_cells(self, field: Field, cells: list, last_try: bool) -> np.ndarray:
        texts = list(dict.fromkeys(cell for cell in cells if isinstance(cell, str)))
        value_of = self._of_texts(field, texts, last_try)[1] if texts else {}
        if field.zoned is not None:
            self._check_zone(field, values.is_zoned(cells))
        kind, name = _kind(field), field.name
        numbers = [
            value_of[cell] if isinstance(cell, str) else values.number(cell, kind, name)
            for cell in cells
        ]
        return np.array(numbers, np.float64)

    def _of_array(self, field: Field, column: "pa.Array", last_try: bool) -> np.ndarray:
        from gpuboost.tables import columns

        texts = columns.text_of(column)
        if texts is None:
            if field.zoned is not None:
                self._check_zone(field, columns.is_zoned(column))
            return columns.numbers(column, _kind(field), field.name)
        if field.kind == "number":
            return self._spelled_numbers(field, texts, last_try)
        if field.kind == "datetime":
            return self._spelled_dates(field, texts, last_try)
        if _kind(field) == "number":
            return self._numbered_levels(field, texts, last_try)
        return self._of_distinct(field, texts, last_try)

    def _numbered_levels(self, field: Field, texts: "pa.Array", last_try: bool) -> np.ndarray:
        """Read the numbers of a category. Most are digits alone, which Arrow converts at once."""
        import pyarrow as pa
        import pyarrow.compute as pc

        is_short = pc.less_equal(pc.binary_length(texts), spellings.LONGEST_VALUE)
        is_digits = pc.and_(pc.ascii_is_decimal(texts), is_short).fill_null(False)
        are_digits, numbers = is_digits.to_numpy(zero_copy_only=False), np.empty(len(texts))
        numbers[are_digits] = texts.filter(is_digits).cast(pa.float64()).to_numpy()
        numbers[~are_digits] = self._of_distinct(field, texts.filter(~are_digits), last_try)
        return numbers

    def _spelled_dates(self, field: Field, texts: "pa.Array", last_try: bool) -> np.ndarray:
        from gpuboost.tables.parsing import bulk

        if (instants := self._iso_instants(field, texts)) is not None:
            return instants
        is_iso = bulk.look_like_iso(texts)
        instants = None if is_iso.all() else self._iso_instants(field, texts.filter(is_iso))
        if instants is None:
            return self._of_distinct(field, texts, last_try)
        numbers = np.empty(len(texts))
        numbers[is_iso] = instants
        numbers[~is_iso] = self._of_distinct(field, texts.filter(~is_iso), last_try)
        return numbers

    def _of_distinct(self, field: Field, texts: "pa.Array", last_try: bool) -> np.ndarray:
        from gpuboost.tables import columns

        distinct, places = columns.distinct(texts)
        return self._of_cells(field, distinct.to_pylist(), last_try)[places]

    def _spelled_numbers(self, field: Field, texts: "pa.Array", last_try: bool) -> np.ndarray:
        from gpuboost.tables.parsing import bulk

        survey = bulk.survey(texts)
        if not survey.n_other:
            mark, _ = self._of_texts(field, survey.witnesses, last_try)
            return survey.numbers(mark)
        distinct, places = survey.others()
        others = distinct.to_pylist()
        evidence = [*survey.witnesses, *filter(None, others)]
        mark, value_of = self._of_texts(field, evidence, last_try)
        other_numbers = np.array([value_of.get(text, np.nan) for text in others])
        numbers = survey.numbers(mark).copy()
        numbers[survey.is_other] = other_numbers[places]
        return numbers

    def _iso_instants(self, field: Field, texts: "pa.Array") -> np.ndarray | None:
        from gpuboost.tables.parsing import bulk

        reading = self._reading(field)
        if "%Y-%d" in (reading.date_format or ""):  # it looks like ISO 8601, but the day is first
            return None
        instants = bulk.iso_instants(texts, reading.missing_words())
        if instants is not None:
            first = bulk.first_text(texts, reading.missing_words())
            self._check_zone(field, spellings.has_zone(first or ""))
        return instants

    def _of_texts(
        self, field: Field, texts: Sequence[str], last_try: bool
    ) -> tuple[str, dict[str, float]]:
        """Return the form that was chosen, and each text's value in it."""
        words = self._reading(field).missing_words()
        present = [text for text in texts if not spellings.is_missing(text, words)]
        if field.kind == "category":
            chosen = _of_codes(field, present)
        else:
            present, chosen = self._without_strays(field, present, last_try)
        if present and field.zoned is not None:
            self._check_zone(field, spellings.has_zone(present[0]))
        value_of = dict.fromkeys(texts, math.nan)
        value_of.update(zip(present, chosen.numbers, strict=True))
        return chosen.form, value_of

    def _without_strays(
        self, field: Field, texts: list[str], last_try: bool
    ) -> tuple[list[str], Chosen]:
        try:
            return texts, self.choose(field, texts, last_try)
        except Unreadable as fault:
            if self.strict or fault.forms:
                raise
        self._strays = strays_among(texts, _kind(field), (field.reading, self.source.declared))
        strays = set(self._strays)
        texts = [text for text in texts if text not in strays]
        return texts, self.choose(field, texts, last_try)

    def choose(self, field: Field, texts: Sequence[str], last_try: bool) -> Chosen:
        """Choose the decimal mark or the date format of a column's texts, and parse them."""
        readings = field.reading, self.source.declared
        return self.forms.read(field.name, _kind(field), texts, readings, last_try)

    def texts(self, field: Field, column: "Column") -> tuple[list[str | None], np.ndarray]:
        """Return the different texts of a column in the order of their first rows, with None for
        missing ones, and each row's place among them."""
        if field.unused:
            return [None] if len(column) else [], np.zeros(len(column), np.int32)
        if isinstance(column, list):
            place_of: dict[str | None, int] = {}
            found = [place_of.setdefault(values.level(cell), len(place_of)) for cell in column]
            texts, places = list(place_of), np.array(found, np.int32)
        else:
            from gpuboost.tables import columns

            levels, level_of_row = columns.levels(column)
            order, places = columns.distinct(columns.as_column(level_of_row))
            texts = levels.take(order).to_pylist()
        words = self._reading(field).missing_words(spellings.MISSING_LEVELS)
        tidy = [
            None if text is None or spellings.is_missing(text, words) else spellings.cleaned(text)
            for text in texts
        ]
        return tidy, places

    def vectors(self, field: Field, column: "Column") -> np.ndarray:
        """Return a column of vectors as (rows, components), with NaN for what is missing."""
        width = len(field.scales)
        try:
            return vectors.matrix_of([None] * len(column) if field.unused else column, width)
        except vectors.Misfit as misfit:
            place = self.source.place(self.first_row + misfit.row)
            raise ValueError(
                f"Column {field.name!r} holds {misfit.found}{place}, where a vector of {width} "
                "numbers is expected. Give all its vectors one length."
            ) from None

    def _check_zone(self, field: Field, zoned: bool | None) -> None:
        if zoned is not None and field.zoned is not None and zoned != field.zoned:
            then, now = ("a time zone", "none") if field.zoned else ("no time zone", "one")
            self._warn(
                f"Column {field.name!r} had {then} in training, and has {now} now. Times without "
                "one count as UTC, so its hours may be shifted."
            )

    def codes(self, field: Field, column: "Column") -> np.ndarray:
        """Return each row's int32 code, which is `UNSEEN` for a level that training never met."""
        from gpuboost.tables import columns

        if field.unused:
            return np.full(len(column), UNSEEN, np.int32)
        if field.pools_values and not isinstance(column, list):
            return self._codes_of_strays(field, column)
        texts, places = columns.levels(column)
        codes = self.codes_of(field, texts)[places]
        if not field.exact and self.source.typed:
            self._check_lost_spellings(field, column, texts)
        expects_no_new = field.closed and field.kind == "category"
        if expects_no_new and len(codes) >= _BATCH_ROWS and 2 * np.sum(codes < 0) > len(codes):
            example = texts[int(places[np.argmin(codes)])].as_py()
            self._warn(
                f"Most of column {field.name!r} holds levels that training never met, such as "
                f"{example!r}; it had {field.levels[-1]!r}. They count as the mean."
            )
        return codes

    def _codes_of_strays(self, field: Field, column: "pa.Array") -> np.ndarray:
        """Look up only the cells that may be strays or missing, as the values are too many."""
        import pyarrow as pa
        import pyarrow.compute as pc

        from gpuboost.tables import columns
        from gpuboost.tables.parsing import bulk

        looked_up = column.is_null(nan_is_null=True)
        if (texts := columns.text_of(column)) is not None:
            words = (*field.reading.missing_words(), *(self.source.declared.missing or ()))
            is_level = pc.is_in(texts, pa.array(field.levels, texts.type))
            looked_up = pc.or_(pc.or_(looked_up, is_level), bulk.are_untidy(texts, words))
        levels, places = columns.levels(column.filter(looked_up))
        codes = np.full(len(column), field.codes[OTHER], np.int32)
        codes[looked_up.to_numpy(zero_copy_only=False)] = self.codes_of(field, levels)[places]
        return codes

    def codes_of(self, field: Field, texts: "pa.Array") -> np.ndarray:
        """Return the int32 code of each of some distinct texts."""
        import pyarrow as pa
        import pyarrow.compute as pc

        if len(texts) <= max(_FEW_TEXTS, len(field.levels) // 16):  # Arrow would hash all levels
            return np.array([self.code(field, text) for text in texts.to_pylist()], np.int32)
        found = pc.index_in(texts, pa.array(field.levels, pa.large_string()), skip_nulls=False)
        codes = found.fill_null(UNSEEN).to_numpy().copy()
        others = np.flatnonzero(codes < 0)
        codes[others] = [self.code(field, text) for text in texts.take(others).to_pylist()]
        return codes

    def code(self, field: Field, text: str | None) -> int:
        """Return the code of one text, where None is a missing value."""
        if text in field.codes:
            return field.codes[text]
        if field.exact and self.source.typed:
            return UNSEEN
        if text is not None and spellings.is_missing(text, self.source.declared.missing or ()):
            return self.code(field, None)
        return field.code_like(text)

    def code_of_cell(self, field: Field, cell: object) -> int:
        """Return the code of one Python value."""
        if field.unused:
            return UNSEEN
        text = values.level(cell)
        if text is not None and not isinstance(cell, str) and not field.exact:
            self._check_key(field, spellings.level_key(text) if field.respelled else text)
        return self.code(field, text)

    def _check_key(self, field: Field, key: str | None) -> None:
        if len(levels := field.levels_like(key)) > 1:
            self._warn(
                f"Column {field.name!r} had the levels {levels}, which its values no longer "
                "tell apart. Read it as text, with no words for missing values."
            )

    def _check_lost_spellings(self, field: Field, column: "Column", texts: "pa.Array") -> None:
        """Warn if another library has parsed several levels, such as 07 and 7, into one value."""
        from gpuboost.tables import columns

        is_text = columns.kind_of(column, field.name) in (None, "category")
        if is_text and not (texts.null_count and len(column) >= _BATCH_ROWS):
            return
        merged = [key for key in field.respelled if len(field.levels_like(key)) > 1]
        present = set(texts.to_pylist()) if merged else set()
        for key in merged:
            levels = field.levels_like(key)
            if key in present and (key is None or not is_text) and len(present & {*levels}) <= 1:
                self._check_key(field, key)

    def _warn(self, message: str) -> None:
        subject = message.partition(" such as ")[0]
        if subject not in self.source.warned:
            self.source.warned.add(subject)
            warn(message)


def _kind(field: Field) -> Kind:
    return field.value_kind or field.kind


def _of_codes(field: Field, texts: Sequence[str]) -> Chosen:
    """Parse the values of a column that is mainly a category, where any text may be a level.

    It keeps the form of training, and what does not fit that is missing.
    """
    kind = _kind(field)
    form = field.reading.form(kind) or spellings.FORMS[kind][0]
    numbers = (spellings.parse(text, kind, form) for text in texts)
    return Chosen(form, [math.nan if one is None else one for one in numbers], False)


def rows_of(texts: Sequence[str], column: "Column") -> list[int]:
    """Return the rows that hold any of the texts."""
    wanted = {text.strip() for text in texts}
    if not isinstance(column, list):
        import pyarrow as pa
        import pyarrow.compute as pc

        from gpuboost.tables import columns

        cells = columns.text_of(column)
        if cells is None:
            return []
        is_wanted = pc.is_in(
            pc.utf8_trim(cells, spellings.WHITE_SPACE), pa.array(list(wanted), cells.type)
        )
        return pc.indices_nonzero(is_wanted).to_pylist()
    return [
        row for row, cell in enumerate(column) if isinstance(cell, str) and cell.strip() in wanted
    ]
