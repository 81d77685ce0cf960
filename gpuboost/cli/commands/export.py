"""The command `gpuboost export`, which writes a model as C, ONNX or JSON."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gpuboost.cli.options import ModelFile, refuse_overwriting
from gpuboost.model.model import load_model


def export(
    model: ModelFile,
    output: Annotated[Path, Option("--output", "-o", help="A name ending in .c, .onnx or .json.")],
) -> None:
    """Write a model as C with a header, as ONNX for other runtimes, or as JSON."""
    refuse_overwriting(output, model)
    loaded = load_model(model)
    writers = {".c": loaded.export_c, ".onnx": loaded.export_onnx, ".json": loaded.export_json}
    if output.suffix.lower() not in writers:
        raise ValueError(f"The name {output} must end in .c, .onnx or .json.")
    writers[output.suffix.lower()](output)
