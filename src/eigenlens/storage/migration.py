"""From the tree of one format to that of the next. The arrays stay as they are."""

from typing import Any

Node = dict[str, Any]

# Format 1 kept a record's fields as its settings.
_RECORDS = {
    *("array_matrix", "stacked_matrix", "code_matrix", "cascade", "color_space", "learned"),
    *("pixel_rule", "sizing", "extractor", "decider", "predictor", "recipe", "validation"),
    *("kernel", "kernel_term", "familiarity", "transform_tree"),
}


def from_format_1(node: Any) -> Any:
    """The format 2 tree of a model that predicts what the format 1 model did."""
    if isinstance(node, list):
        return [from_format_1(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: from_format_1(value) for key, value in node.items()}
    if node.get("type") != "part":
        return node
    tag, settings, state = node["tag"], node["settings"], node["state"]
    if tag in _RECORDS:
        settings, state = {}, settings
    if tag == "pixel_rule":
        tag = "preprocessor"
    elif tag == "stacked_matrix":
        state["segments"] = state.pop("parts")
    elif tag == "kernel":
        state["factors"] = [1.0] * len(state["terms"])
    elif tag in ("qpcanet", "pcanet") and state is not None:
        state = _network(settings, state)
    elif tag == "image_classifier" and state is not None:
        state |= _classifier(settings, state.pop("predictor_")["state"])
    return _object(tag, state, **settings)


def _object(tag: str, state: Node | None, /, **settings: Any) -> Node:
    return {"type": "object", "tag": tag, "settings": settings, "state": state}


def _network(settings: Node, state: Node) -> Node:
    learned, extras = state["learned_"]["state"], []
    shared = {"preprocessor_": state["pixel_rule_"], "image_shape_": None}
    if learned["color_space"] is not None:
        space = learned["color_space"]["state"]
        axes = shared | {"axes_": space["axes"]}
        if settings["color_histogram"]:
            fields = axes | {"quantiles_": space["quantiles"]}
            extras.append(_object("color_histogram", fields, sqrt=settings["sqrt"]))
        if settings["contrast_covariance"]:
            extras.append(_object("contrast_covariance", axes))
    own = {"image_shape_": state["image_shape_"], "cascades_": learned["cascades"]}
    return shared | own | {"extras_": extras}


def _classifier(settings: Node, predictor: Node) -> Node:
    extractor, decider = predictor["extractor"]["state"], predictor["decider"]["state"]
    reading = {"min_side": extractor["min_side"], "bands": settings["bands"]}
    union = {
        "preprocessor": _object("preprocessor", extractor["rule"]["state"] | reading),
        "extractors": extractor["networks"],
        "sizings": extractor["sizings"],
        "factors": extractor["factors"],
    }
    head = decider["head"]["state"]
    if "kernel_" in head and decider["compressor"] is None and extractor["factors"]:
        head["kernel_"]["state"]["factors"] = extractor["factors"]
    familiarity = predictor["familiarity"]["state"]
    novelty = {
        "reference": predictor["reference"] or head["kernel_"],
        "spacings": familiarity["spacings"],
        "threshold": familiarity["alarm_level"],
    }
    return {
        "union_": _object("union", union),
        "compressor_": decider["compressor"],
        "head_": decider["head"],
        "calibration_": _object("calibration", {"temperature": 1 / predictor["sharpness"]}),
        "operating_point_": None,
        "drift_reference_": None,
        "fingerprints_": None,
        "novelty_": _object("novelty", novelty),
        "cautions_": [],
    }
