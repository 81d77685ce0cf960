"""Writes the exported C file, which is `evaluator.c` with a model's tables, and its header."""

import re
from importlib.resources import files
from pathlib import Path

import numpy as np

from gpuboost.export.c.code import CCode, GrowingArray
from gpuboost.export.c.inputs import EvaluatorInputs
from gpuboost.model.links import Link
from gpuboost.model.program import Operation, Program, Step
from gpuboost.runtime.files import PathLike, replacing

_BANNER = "/* A model that gpuboost exported."


def write_c(program: Program, path: PathLike) -> None:
    """Write a model as the C file `path`, with its header beside it."""
    source_path = Path(path)
    if source_path.suffix.lower() != ".c":
        raise ValueError(f"The name {path} must end in .c. The file compiles as C++ too.")
    header_path = source_path.with_suffix(".h")
    _check_header(header_path)
    header, source = to_c(program, _identifier(source_path.stem))
    with replacing(source_path) as new_source, replacing(header_path) as new_header:
        new_source.write_text(source, encoding="ascii")
        new_header.write_text(header, encoding="ascii")


def _check_header(path: Path) -> None:
    """Refuse to replace a header that no export wrote, since the caller did not name it."""
    if path.is_file() and not path.read_bytes().startswith(_BANNER.encode()):
        raise FileExistsError(
            f"The export would replace {path}, which gpuboost did not write. Move that file, or "
            "choose another name."
        )


def _identifier(stem: str) -> str:
    """Return the start of the public names: `churn_v2` for churn-v2, and `model_2024` for 2024."""
    spelled = "".join(c if c.isascii() else f"u{ord(c):04x}" for c in stem)
    words = re.findall("[A-Za-z0-9]+", spelled)
    if re.fullmatch(r"[A-Za-z]\w*", spelled):
        return spelled
    return "_".join(words if words and not words[0][0].isdigit() else ["model", *words])


def to_c(program: Program, stem: str) -> tuple[str, str]:
    """Return the header and the source. The source repeats the header, and so stands alone."""
    inputs, tables = EvaluatorInputs(program.schema), CCode()
    _write_steps(tables, program, inputs)
    _write_trees(tables, program, inputs)
    inputs.write(tables)
    offsets = _offset_names(program)
    tables.constants(HAS_OFFSET=bool(offsets), FIRST_OFFSET=len(inputs.number_names))
    lists = {
        "number": inputs.number_names + offsets,
        "string": inputs.string_names,
        "output": _output_names(program),
    }
    sizes = CCode()
    for kind, names in lists.items():
        tables.names(f"{stem}_{kind}_names", names)
        sizes.constants(**{f"{stem}_n_{kind}s".upper(): len(names)})
    header = _template("interface.h", stem).replace("/* SIZES */", str(sizes))
    evaluator = _template("evaluator.c", stem).replace("/* TABLES */", str(tables))
    return header, header + "\n" + evaluator


def _template(name: str, stem: str) -> str:
    text = files("gpuboost.export.c").joinpath(name).read_text(encoding="ascii")
    spellings = {"stem_": f"{stem}_", "STEM_": f"{stem.upper()}_"}
    return re.sub(r"\b(stem_|STEM_)", lambda found: spellings[found[0]], text)


def _output_names(program: Program) -> list[str]:
    ensemble = program.ensemble
    if program.n_outputs > 1:
        return ensemble.output_names
    if program.link == Link.BINARY:
        return ensemble.output_names[1:]
    return ensemble.target_names[:1] or ["prediction"]


def _offset_names(program: Program) -> list[str]:
    if not program.ensemble.needs_offset:
        return []
    name = "offset"
    while name in program.schema.names:
        name += "_"
    if program.n_outputs == 1:
        return [name]
    return [f"{name} ({output})" for output in _output_names(program)]


def _write_steps(source: CCode, program: Program, inputs: EvaluatorInputs) -> None:
    """Write the steps, with the evaluator's inputs for the schema's, and the tables they read."""
    tables, projections = program.tables, GrowingArray()
    by_input: dict[int, list[Step]] = {}
    for step in program.steps_of(Operation.PROJECTION):
        by_input.setdefault(step.a, []).append(step)
    for number, its_steps in by_input.items():
        inputs.add_terms(number, projections.add(its_steps))
    projection_of = {step: number for number, step in enumerate(projections.values)}
    steps = []
    for step in program.steps:
        if step.operation == Operation.NUMERIC:
            step = step._replace(a=inputs.add_numeric(step.a))
        elif step.operation == Operation.CATEGORY:
            step = step._replace(a=inputs.add_categorical(step.a))
        elif step.operation == Operation.PROJECTION:
            step = step._replace(a=projection_of[step])
        steps.append(step)
    source.constants(**Operation.__members__)
    source.constants(
        N_STEPS=len(steps),
        N_SLOTS=tables.n_slots,
        N_TABLES=tables.n_tables,
        N_PROJECTIONS=len(projection_of),
    )
    source.structs("Step", "steps", steps, Step(0, 0, 0, 0, 0, 0))
    source.integers(
        table_sizes=tables.sizes,
        entry_ranges=tables.ranges,
        entry_codes=tables.codes,
        entry_bins=tables.bins,
        projection_starts=[step.c for step in projections.values],
        term_weights=tables.weights,
    )
    _write_reals(source, tables.reals)


def _write_reals(source: CCode, rows: np.ndarray) -> None:
    """Write each distinct row of borders or coordinates once, without the infinity that pads it."""
    reals, known = GrowingArray(), {}
    for row in rows:
        if row.tobytes() not in known:
            known[row.tobytes()] = reals.add(row[row != np.inf].tolist())
    ranges = np.array([known[row.tobytes()] for row in rows]).reshape(-1, 2)
    source.integers(row_starts=ranges[:, 0], row_ends=ranges[:, 1])
    source.reals(reals=reals.values)


def _write_trees(source: CCode, program: Program, inputs: EvaluatorInputs) -> None:
    levels, starts, nodes = np.zeros((0, 0), np.int64), np.zeros(0), np.zeros(0)
    if program.is_symmetric:
        levels, values = program.symmetric
    else:
        starts, nodes, values = program.nodes
    shifts = program.shifts
    source.constants(**Link.__members__)
    source.constants(
        LINK=program.link, N_TREES=len(program.trees), DEPTH=levels.shape[1], N_SHIFTS=len(shifts)
    )
    source.integers(
        level_slots=levels >> 16,
        level_lows=levels & 255,
        level_spans=levels >> 8 & 255,
        roots=starts[:-1],
        nodes=nodes,
        shift_strings=[inputs.add_categorical(shift.input) for shift in shifts],
        shift_sizes=[shift.size for shift in shifts],
    )
    source.reals(bias=program.bias, shift_values=[shift.values for shift in shifts])
    source.real("leaf_unit", program.leaf_unit or 1.0)
    if program.leaf_unit:
        source.integers(leaf_values=values / program.leaf_unit)
    else:
        source.reals(leaf_values=values)
