"""eigenlens export"""

from typing import Annotated

from eigenlens.cli import options
from eigenlens.cli.terminal import note, tell

EXAMPLE = "eigenlens export photos.model -o photos.onnx"


def export(
    model_file: options.Model,
    output: Annotated[str, options.option("FILE", "The .onnx file to write.", "--output", "-o")],
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Write a model as one ONNX file, to run without Python."""
    from eigenlens import export_onnx, load
    from eigenlens.cli.running import running
    from eigenlens.storage.outputs import check_outputs

    with running(quiet=quiet):
        check_outputs({"onnx": output}, [model_file])
        result = export_onnx(load(model_file), output)
        note(f"Wrote {output}")
        tell(result, as_json)
