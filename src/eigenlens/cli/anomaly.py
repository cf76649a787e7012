"""eigenlens train --anomaly"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any

import eigenlens
from eigenlens._core.errors import InputError
from eigenlens._core.text import count, some
from eigenlens.cli.options import (
    choice,
    finding_rules,
    flag_name,
    given_flags,
    option,
    read_numbers,
    read_size,
)
from eigenlens.cli.terminal import note, say_json, say_tables, warn_of_cautions, warn_of_skipped

_PANEL = "Anomalies"
_option = partial(option, panel=_PANEL)
Anomaly = Annotated[bool, _option(None, "Learn from good images, to find defects.", "--anomaly")]
FalseAlarmRate = Annotated[
    float | None, _option("SHARE", "Of good images that may be flagged (0.02).")
]
Layout = Annotated[str | None, choice("aligned free", "By default, chosen.", panel=_PANEL)]
Good = Annotated[str | None, _option("LABEL", "The class of good parts, if not good or ok.")]

_OWN_FLAGS = ("false_alarm_rate", "layout", "good")
_SHARED_FLAGS = "data output test report image_size bands as_json quiet jobs device scheduler"


def is_for_anomalies(parameters: Mapping[str, Any]) -> bool:
    """Whether `train` has ``--anomaly``. Flags that belong to the other kind are refused."""
    given = set(given_flags(parameters))
    if parameters["anomaly"]:
        others = given - {
            "anomaly",
            *_OWN_FLAGS,
            *_SHARED_FLAGS.split(),
            *finding_rules(parameters),
        }
    else:
        others = given.intersection(_OWN_FLAGS)
    if others:
        needs = "does not go with" if parameters["anomaly"] else "needs"
        raise InputError(f"{flag_name(min(others))} {needs} --anomaly.")
    return bool(parameters["anomaly"])


def train_detector(parameters: Mapping[str, Any]) -> None:
    """Fit, save, score, and print what came of it. ``parameters`` are those of `train`."""
    from eigenlens._core.results import Table, unreadable_facts
    from eigenlens.storage.outputs import check_outputs

    flags = given_flags(parameters)
    detector, output, report = _detector_from(flags), flags["output"], flags.get("report")
    train, test, all_paths = _find_data(parameters)
    named = [*flags["data"], flags.get("test")]
    check_outputs({"model": output, "report": report}, named, lambda: all_paths)
    note(f"Found {count(len(train), 'good image')}.")
    detector.fit(train.paths, groups=train.groups, skip_unreadable=True)
    audit = eigenlens.audit_training(detector, train.paths)
    warn_of_skipped(audit.skipped, "training image")
    eigenlens.save(detector, output)
    note(f"Saved {output}")
    scores = None
    if test is not None:
        scores = eigenlens.evaluate(
            detector, test.paths, test.labels, test.groups, good=flags.get("good")
        )
        warn_of_skipped(scores.skipped, "test image")
    if report is not None:
        audit.write_report(report, test=scores, title=output)
        note(f"Wrote {report}")
    description = eigenlens.describe(detector)
    if flags.get("as_json"):
        facts = dict.fromkeys(("auroc", "pixel_auroc", "false_alarm_rate")) | description.facts()
        facts |= audit.as_json() | (scores.as_json() if scores else {})
        skipped = [*audit.skipped, *(scores.skipped if scores else ())]
        say_json({"model": output, **facts, **unreadable_facts(skipped)})
    elif scores:
        say_tables([Table([*description.summary, *scores.summary()], "<<"), scores.class_table()])
    else:
        say_tables(description.tables())
    warn_of_cautions((scores or audit).cautions)
    if audit.suspects:
        note(f"Check whether these are good: {some(audit.suspects)}")


def _detector_from(flags: dict[str, Any]) -> Any:
    if flags["device"] != "cpu":
        raise InputError(f"A detector runs on the CPU, not with --device {flags['device']}.")
    settings: dict[str, Any] = {
        name: flags[name] for name in ("false_alarm_rate", "layout") if name in flags
    }
    if "image_size" in flags:
        settings["image_size"] = read_size("--image-size", flags["image_size"])
    if "bands" in flags:
        settings["bands"] = read_numbers("--bands", flags["bands"])
    return eigenlens.AnomalyDetector(**settings, n_jobs=flags["jobs"])


def _find_data(flags: Mapping[str, Any]) -> tuple[Any, Any, Sequence[str]]:
    """The good images, those to score (``--test``, or else the sets' own test splits), and all."""
    from eigenlens.cli.inputs import scoring_part
    from eigenlens.datasets.dataset import joined
    from eigenlens.datasets.defects import are_good, find_good_parts, find_parts, only_good

    good, rules = flags["good"], finding_rules(flags)
    sets = find_good_parts(flags["data"], good, **rules)
    offered = joined([found.select() for found in sets])
    train = only_good(offered, good)
    if others := sorted(set(offered.labels) - set(train.labels)):
        note(f"Left out of training, as not good: {some(others)}")
    scored = [found for found in sets if len(found.split_names) > 1]
    if flags["test"] is not None:  # its images need not follow the training images' groups
        scored = find_parts([flags["test"]], good, **rules | {"group_by": None})
    test = joined([scoring_part(found) for found in scored]) if scored else None
    if test is not None:
        are_good(test.labels, good)  # refuses unclear labels before the work
    return train, test, joined([*sets, *scored]).paths.tolist()
