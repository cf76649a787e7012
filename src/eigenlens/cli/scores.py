"""An evaluation, as `evaluate` and `train` print it."""

from eigenlens._core.text import count, percent
from eigenlens.cli.terminal import note, say, say_table, some, warn, warn_of_skipped
from eigenlens.evaluation.scores import Evaluation

_CONFUSIONS_SHOWN = 10
_MANY_UNFAMILIAR = 0.2


def warn_of_caveats(result: Evaluation) -> None:
    """Whatever changes how the accuracy should be read."""
    warn_of_skipped(result.skipped, "test image")
    if result.unknown_classes:
        n_images = int((result.truth >= result.n_known).sum())
        warn(
            f"The model does not know {some(result.unknown_classes)}: "
            f"{count(n_images, 'image')} counted as wrong."
        )
    if len(result.in_training):
        rest = result.accuracy_on_new
        warn(
            f"Also in training: {count(len(result.in_training), 'test image')} "
            f"({some(result.paths[result.in_training], 3)})."
            + ("" if rest is None else f" Accuracy on the others is {percent(rest)}.")
        )
    if result.n_unfamiliar > max(_MANY_UNFAMILIAR * len(result), 3):
        note(f"{result.n_unfamiliar:,} of {len(result):,} images are unlike the training images.")


def headline(result: Evaluation) -> str:
    """The accuracy in one line."""
    return (
        f"accuracy {percent(result.accuracy)}, balanced {percent(result.balanced_accuracy)}, "
        f"chance {percent(result.chance)}, on {count(len(result), 'image')}"
    )


def say_evaluation(result: Evaluation) -> None:
    """The accuracy, each class's precision and recall, and the commonest confusions."""
    totals = [
        ("Images", f"{len(result):,}"),
        ("Accuracy", percent(result.accuracy)),
        ("Balanced accuracy", percent(result.balanced_accuracy)),
        ("Chance", percent(result.chance)),
    ]
    say_table(totals, "<>")
    say()
    classes = [
        (row.label, f"{row.n_images:,}", percent(row.precision), percent(row.recall))
        for row in result.classes
    ]
    say_table([("Class", "Images", "Precision", "Recall"), *classes], "<>>>")
    if result.confusions:
        say()
        say("Commonest confusions")
        say_table([("Class", "Taken for", "Images"), *result.confusions[:_CONFUSIONS_SHOWN]], "<<>")
