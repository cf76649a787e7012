"""eigenlens evaluate"""

from typing import Annotated

from eigenlens.cli import options
from eigenlens.cli.terminal import note, say_json

EXAMPLE = "eigenlens evaluate photos.model photos/test --report report.html"


def evaluate(
    model_file: options.Model,
    data: Annotated[list[str], options.argument("DATA...", "Class folders, or a CSV list.")],
    report: options.Report = None,
    exclude: options.Exclude = None,
    label_pattern: options.LabelPattern = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    jobs: options.Jobs = -1,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Score a model on labelled images."""
    from eigenlens._core.text import class_names
    from eigenlens.cli.inputs import joined, labelled_sets, scoring_part
    from eigenlens.cli.outputs import check_outputs
    from eigenlens.cli.running import load_classifier, running
    from eigenlens.cli.scores import say_evaluation, warn_of_caveats
    from eigenlens.evaluation.scores import evaluate_model

    with running(quiet=quiet, jobs=jobs, scheduler=scheduler):
        model = load_classifier(model_file, jobs=jobs, device=device)
        sets = labelled_sets(
            data, classes=class_names(model), exclude=exclude, label_pattern=label_pattern
        )
        check_outputs([report], [model_file, *data], lambda: joined(sets).paths)
        test = joined([scoring_part(found) for found in sets])
        result = evaluate_model(model, test.paths, test.labels)
        warn_of_caveats(result)
        if report is not None:
            from eigenlens.report.page import write_report

            write_report(report, model, title=model_file, test=result)
            note(f"Wrote {report}")
        if as_json:
            say_json(result.as_json())
        else:
            say_evaluation(result)
