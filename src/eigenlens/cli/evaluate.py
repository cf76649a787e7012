"""eigenlens evaluate"""

from typing import Annotated

import typer

from eigenlens.cli import anomaly, options
from eigenlens.cli.terminal import note, tell

EXAMPLE = "eigenlens evaluate photos.model photos/test --report report.html"


def evaluate(
    context: typer.Context,
    model_file: options.Model,
    data: Annotated[list[str], options.argument("DATA...", "Class folders, or a CSV list.")],
    report: options.Report = None,
    group_by: options.GroupBy = None,
    exclude: options.Exclude = None,
    label_pattern: options.LabelPattern = None,
    path_column: options.PathColumn = None,
    label_column: options.LabelColumn = None,
    split_column: options.SplitColumn = None,
    good: anomaly.Good = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    jobs: options.Jobs = -1,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Score a model on labelled images."""
    import eigenlens
    from eigenlens._core.text import class_names
    from eigenlens.cli.inputs import labelled_sets, scoring_part
    from eigenlens.cli.running import load_model, running
    from eigenlens.datasets.dataset import joined
    from eigenlens.storage.outputs import check_outputs
    from eigenlens.workflows.kinds import is_kind

    with running(quiet=quiet, jobs=jobs, scheduler=scheduler):
        model = load_model(model_file, jobs=jobs, device=device)
        rules = options.finding_rules(context.params)
        if is_kind(model, "AnomalyDetector"):
            from eigenlens.datasets.defects import find_parts

            sets = find_parts(data, good, **rules)
        else:
            sets = labelled_sets(data, classes=class_names(model), **rules)
        check_outputs({"report": report}, [model_file, *data], lambda: joined(sets).paths)
        test = joined([scoring_part(found) for found in sets])
        result = eigenlens.evaluate(model, test.paths, test.labels, test.groups, good=good)
        if report is not None:
            result.write_report(report, title=model_file)
            note(f"Wrote {report}")
        tell(result, as_json)
