"""The steps of `train`, which `demo` takes too."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import eigenlens
from eigenlens._core.errors import InputError
from eigenlens._core.results import unreadable_facts
from eigenlens._core.text import class_names, count, some
from eigenlens.cli.inputs import labelled_sets, scoring_part
from eigenlens.cli.terminal import (
    note,
    say_json,
    say_table,
    warn,
    warn_of_cautions,
    warn_of_skipped,
)
from eigenlens.datasets.dataset import Dataset, joined

_POOR = 0.85  # balanced accuracy
_ADVICE = (
    "Accuracy is low. What usually helps: more images of each class; mending wrong labels "
    "(--report lists suspects); cropping to the subject; a larger --image-size for fine detail."
)
_BACKBONE_ADVICE = (
    " For everyday objects in varied poses and scenes, blend in a pretrained network with "
    "--backbone facebook/dinov2-small."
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
        if Path(test).is_dir():  # the columns are then those of the training list alone
            options = {name: rule for name, rule in options.items() if "column" not in name}
        find_test = partial(labelled_sets, [test], classes=set(train.labels.tolist()), **options)
        try:
            split_sets = find_test(group_by=group_by)
        except InputError:  # the test images need not follow the training images' rule
            split_sets = find_test()
    scored = joined([scoring_part(found) for found in split_sets]) if split_sets else None
    return TrainingData(train, scored, joined([*sets, *split_sets]).paths)


def train_and_tell(
    model: Any,
    data: TrainingData,
    output: str | None,
    report: str | None,
    as_json: bool,
    also: dict[str, Any] | None = None,
) -> None:
    """Fit, save, score, and print what came of it. The JSON has the keys of ``also`` too."""
    train, test = data.train, None
    _note_classes(train)
    model.fit(train.paths, train.labels, train.groups, skip_unreadable=True)
    audit = eigenlens.audit_training(model, train.paths)
    warn_of_skipped(audit.skipped, "training image")
    if lost := sorted(set(train.labels.tolist()) - set(class_names(model))):
        warn(f"The model lacks {some(lost)}: no image of theirs could be read.")
    if output is not None:
        eigenlens.save(model, output)
        note(f"Saved {output}")
    _note_copies(audit)
    if data.test is not None:
        test = eigenlens.evaluate(model, data.test.paths, data.test.labels, data.test.groups)
        warn_of_skipped(test.skipped, "test image")
    if report is not None:
        audit.write_report(report, test=test, title=output or "demo")
        note(f"Wrote {report}")
    description = eigenlens.describe(model)
    if as_json:
        facts = description.facts() | audit.as_json() | (test.as_json() if test else {})
        skipped = [*audit.skipped, *(test.skipped if test else ())]
        say_json({"model": output, **facts, **unreadable_facts(skipped), **(also or {})})
    else:
        say_table([*description.summary, *(test.summary() if test else ())], "<<")
    warn_of_cautions(cautions := (test or audit).cautions)
    has_drifted = any(caution.kind == "shift" for caution in cautions)  # which has its own advice
    judged = model.validation_, None if has_drifted else test
    if any(found and found.balanced_accuracy < _POOR for found in judged):
        note(_ADVICE + ("" if getattr(model, "backbone", None) else _BACKBONE_ADVICE))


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


def _note_copies(audit: Any) -> None:
    if audit.n_duplicates:
        note(f"Exact copies, which the estimate counts once: {count(audit.n_duplicates, 'image')}.")
    if identical := [conflict for conflict in audit.conflicts if conflict.identical]:
        note(
            f"In more than one class: {count(len(identical), 'picture')}, such as "
            f"{some(identical[0].paths, 3)}. --report shows them."
        )
