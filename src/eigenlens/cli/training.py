"""The steps of `train`, which `demo` takes too."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import eigenlens
from eigenlens._core.text import class_names, count
from eigenlens.cli.inputs import joined, labelled_sets, scoring_part
from eigenlens.cli.scores import headline, warn_of_caveats
from eigenlens.cli.terminal import note, say_json, say_table, some, warn, warn_of_skipped
from eigenlens.datasets.dataset import Dataset
from eigenlens.evaluation import audit
from eigenlens.evaluation.scores import Evaluation, Skipped, evaluate_model
from eigenlens.report.description import model_facts, model_summary

_POOR = 0.85  # balanced accuracy
_ADVICE = (
    "Accuracy is low. What usually helps: more images of each class; mending wrong labels "
    "(--report lists suspects); cropping to the subject; a larger --image-size for fine detail. "
    "For everyday objects in varied poses and scenes, a pretrained network does better."
)
_LINE = 100


class TrainingData(NamedTuple):
    train: Dataset
    test: Dataset | None
    all_paths: np.ndarray


def find_training_data(
    named: Sequence[str], test: str | None, *, group_by: str | None, **options: Any
) -> TrainingData:
    """The images to train on, and those to score: ``test``, or else the sets' own test splits."""
    sets = labelled_sets(named, group_by=group_by, **options)
    train = joined([found.select() for found in sets])
    split_sets = [found for found in sets if len(found.split_names) > 1]
    for found in split_sets:
        note(f"{found.origin} is split ({', '.join(found.split_names)}): training on train.")
    if test is not None:
        split_sets = labelled_sets([test], classes=set(train.labels.tolist()), **options)
    scored = joined([scoring_part(found) for found in split_sets]) if split_sets else None
    return TrainingData(train, scored, joined([*sets, *split_sets]).paths)


def train_and_tell(
    model: Any, data: TrainingData, output: str | None, report: str | None, as_json: bool
) -> None:
    """Fit, save, score, and print what came of it."""
    train = data.train
    _note_classes(train)
    model.fit(train.paths, train.labels, train.groups, skip_unreadable=True)
    notes = model.training_notes_
    skipped = Skipped.among(train.paths, notes.positions, notes.unreadable)
    warn_of_skipped(skipped, "training image")
    if lost := sorted(set(train.labels.tolist()) - set(class_names(model))):
        warn(f"The model lacks {some(lost)}: no image of theirs could be read.")
    if output is not None:
        eigenlens.save(model, output)
        note(f"Saved {output}")
    conflicts = audit.conflicting_copies(model, train.paths, had_groups=train.groups is not None)
    _note_copies(model, conflicts)
    result = {
        "model": output,
        **model_facts(model),
        "n_duplicates": audit.count_repeats(model),
        "duplicates_across_classes": [conflict._asdict() for conflict in conflicts],
    }
    summary, test = model_summary(model), None
    if data.test is not None:
        test = evaluate_model(model, data.test.paths, data.test.labels)
        warn_of_caveats(test)
        summary.append(("Test", headline(test)))
        result |= _test_facts(test)
    unreadable = [*skipped, *(test.skipped if test else ())]
    result |= {"n_unreadable": len(unreadable), "unreadable": [s._asdict() for s in unreadable]}
    if report is not None:
        from eigenlens.report.page import Training, write_report

        suspects = audit.suspect_labels(model, train.paths)
        held_out = audit.held_out_evaluation(model, train.paths)
        training = Training(held_out, suspects, conflicts, skipped)
        write_report(report, model, title=output or "demo", test=test, training=training)
        note(f"Wrote {report}")
        result["suspects"] = [suspect._asdict() for suspect in suspects]
    if as_json:
        say_json(result)
    else:
        say_table(summary, "<<")
    if any(found and found.balanced_accuracy < _POOR for found in (model.validation_, test)):
        note(_ADVICE)


def _test_facts(test: Evaluation) -> dict[str, Any]:
    return test.as_json() | {
        "n_in_training": len(test.in_training),
        "in_training": test.paths[test.in_training].tolist(),
        "accuracy_on_new": test.accuracy_on_new,
    }


def _note_classes(train: Dataset) -> None:
    counts = Counter(train.labels.tolist())
    groups = "" if train.groups is None else f" and {count(len(set(train.groups)), 'group')}"
    note(f"Found {count(len(train), 'image')} in {count(len(counts), 'class')}{groups}:")
    line = ""
    for label, n_images in sorted(counts.items()):
        entry = f"  {label} ({n_images:,})"
        if line and len(line + entry) > _LINE:
            note(line)
            line = ""
        line += entry
    note(line)
    if len(counts) > 1 and (lone := [label for label, n in counts.items() if n == 1]):
        note(f"A class of one image is learned poorly and cannot be validated: {some(lone)}.")


def _note_copies(model: Any, conflicts: list[audit.Conflict]) -> None:
    if n_repeats := audit.count_repeats(model):
        note(f"Exact copies, which the estimate counts once: {count(n_repeats, 'image')}.")
    if identical := [conflict for conflict in conflicts if conflict.identical]:
        note(
            f"In more than one class: {count(len(identical), 'picture')}, such as "
            f"{some(identical[0].paths, 3)}. --report shows them."
        )
