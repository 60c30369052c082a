"""The migration from format 1, in which versions up to 0.3 saved their models' objects with skops.

A skops file is a zip of `schema.json` and NumPy arrays. It is read here as plain data, and none of the classes
that it names is imported. So it opens under any scikit-learn, and the names below are those of format 1 alone.
"""

import io
import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from crfbench.baselines import plain  # noqa: F401 (which loads every kind of predictor)
from crfbench.baselines.boosting import trees_from_records
from crfbench.baselines.chain import weights_by_label
from crfbench.baselines.predictor import Predictor
from crfbench.baselines.trees import TreeNodes, Trees
from crfbench.baselines.wrappers import PerOutput
from crfbench.stacking.estimators import GCRFRegressor
from crfbench.stacking.stacks import Stack
from crfbench.support.state import State, restore, saved, to_state

_OLD_ESTIMATORS = "crfbench.gcrf.estimators"
_PRIVATE_ATTRIBUTES = {
    "stack_": "_stack",
    "output_names_": "_output_names",
    "output_shape_": "_output_shape",
    "multilabel_": "_is_multilabel",
    "label_type_": "_label_dtype",
}


def migrate(content: bytes) -> State:
    """The state, in today's format, of the model in a `model.skops`."""
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        schema = json.loads(file.read("schema.json"))
        versions = {key: schema[key] for key in ("protocol", "_skops_version")}
        return _model(_StoredObject(schema, file, versions))


@dataclass(frozen=True)
class _StoredObject:
    """An object in a skops file. Indexing it reads an attribute."""

    node: dict[str, Any]
    file: zipfile.ZipFile
    versions: dict[str, Any]

    @property
    def class_name(self) -> str:
        return self.node["__class__"]

    @property
    def attributes(self) -> dict[str, Any]:
        return self.node["content"]["content"]

    def __getitem__(self, name: str) -> Any:
        if name not in self.attributes:
            raise ValueError(f"its {self.class_name} has no {name}")
        return self._read(self.attributes[name])

    def get(self, name: str) -> Any:
        return self[name] if name in self.attributes else None

    def as_skops(self, name: str, *, in_list: bool = False) -> bytes:
        """One attribute as a skops file of its own. This is how a plug-in's estimators are kept."""
        node = self.attributes[name]
        if in_list:
            node = {
                "__class__": "list",
                "__module__": "builtins",
                "__loader__": "ListNode",
                "content": [node],
            }
        new_members = self._migrate_estimators_in(node)
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as file:
            file.writestr("schema.json", json.dumps(node | self.versions))
            for member in set(_members_named_in(node)):
                file.writestr(member, new_members.get(member) or self.file.read(member))
        return content.getvalue()

    def _migrate_estimators_in(self, root: dict[str, Any]) -> dict[str, bytes]:
        """Rewrite each `GCRFClassifier` or `GCRFRegressor` in a plug-in. Returns the arrays that the file must gain."""
        found = [node for node in _nodes_in(root) if node.get("__module__") == _OLD_ESTIMATORS]
        if not found:
            return {}
        import skops.io

        replaced = []
        for node in found:
            replaced += _migrate_estimator(_StoredObject(node, self.file, self.versions))
        # One call, since skops tells objects apart by their addresses.
        with zipfile.ZipFile(io.BytesIO(skops.io.dumps([part for _, part in replaced]))) as file:
            new_nodes = json.loads(file.read("schema.json"))["content"]
            for (old_node, _), new_node in zip(replaced, new_nodes, strict=True):
                old_node.clear()
                old_node.update(new_node)
            return {member: file.read(member) for member in file.namelist()}

    def _read(self, node: dict[str, Any]) -> Any:
        match node["__loader__"]:
            case "JsonNode":
                return json.loads(node["content"])
            case "ListNode" | "TupleNode":
                return [self._read(item) for item in node["content"]]
            case "NdArrayNode":
                return np.load(io.BytesIO(self.file.read(node["file"])), allow_pickle=False)
            case "SparseMatrixNode":
                return sparse.load_npz(io.BytesIO(self.file.read(node["file"])))
        return _StoredObject(node, self.file, self.versions)


def _nodes_in(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            yield from _nodes_in(child)


def _members_named_in(root: object) -> list[str]:
    return [node["file"] for node in _nodes_in(root) if isinstance(node.get("file"), str)]


@dataclass
class _EstimatorParts:
    predictors: list[Predictor] = saved()
    stack: Stack = saved()


def _migrate_estimator(old: _StoredObject) -> list[tuple[dict[str, Any], object]]:
    """Rename what has only moved. Returns each node that must give way, with the object to take its place."""
    old.node["__module__"] = GCRFRegressor.__module__
    if "stack_" not in old.attributes:  # It is an unfitted one, which the plug-in clones.
        return []
    predictors = [
        _StoredObject(node, old.file, old.versions)
        for node in old.attributes["predictors_"]["content"].values()
    ]
    built_in = [predictor for predictor in predictors if predictor.class_name != "PerOutput"]
    for predictor in predictors:
        if predictor.class_name == "PerOutput":
            predictor.node["__module__"] = PerOutput.__module__

    parts = _EstimatorParts()
    state = {"predictors": [_predictor(predictor) for predictor in built_in], "stack": _stack(old["stack_"])}
    restore(parts, state, {"features": old["n_features_in_"], "outputs": len(predictors[0]["constants_"])})
    nodes = [*(predictor.node for predictor in built_in), old.attributes["stack_"]]
    old.node["content"]["content"] = {
        _PRIVATE_ATTRIBUTES.get(name, name): node for name, node in old.attributes.items()
    }
    return list(zip(nodes, [*parts.predictors, parts.stack], strict=True))


def _model(old: _StoredObject) -> State:
    match old.class_name:
        case "Average":
            return {"means": old["means"]}
        case "ClassPrior":
            return {"frequencies": old["frequencies"]}
        case "PlainModel":
            return {"base": _base(old["base"])}
        case "KnownLabels":
            return {"base": _base(old["base"]), "second_stage": _predictor(old["second"])}
        case "StackedModel":
            return {"bases": [_base(base) for base in old["bases"]], "stack": _stack(old["stack"])}
        case "HybridModel":
            classifier = old["classifier"]
            return {"regressor": _model(old["regressor"]), "classifier": classifier and _model(classifier)}
        case "NodeEstimator":
            return {
                "scaler": _scaler(old["scaler"]),
                "estimator": old.as_skops("estimator"),
                "seen_classes": old["seen"],
            }
    raise ValueError(f"it holds {old.class_name}, which is not a model")


def _base(old: _StoredObject) -> State:
    predictor = _predictor(old["predictor"], is_boosting=old["name"] == "hgb")
    return {"name": old["name"], "feature_names": old["feature_names"], "predictor": predictor}


def _scaler(old: _StoredObject) -> State:
    return {name: old[name] for name in ("fill", "centre", "scale", "limit")}


def _predictor(old: _StoredObject, is_boosting: bool = False) -> State:
    state = {"binary": old["binary"], "constants": old["constants_"], "varying": old["varying_"]}
    if not state["varying"].any():
        return state | {"kind": "constant"}
    state["scaler"] = _scaler(old["scaler_"])
    if old.class_name == "Chain":
        return state | _chain(old)
    if old.class_name == "Adopted":
        return state | (_boosting(old) if is_boosting else _plugin(old))
    state |= {"target_mean": old["centre_"], "target_scale": old["spread_"]}
    match old.class_name:
        case "Linear":
            weights = old["weights_"]
            return state | {"kind": "linear", "coefficients": weights[:-1], "intercepts": weights[-1]}
        case "Perceptron":
            names = ("hidden_weights", "hidden_bias", "output_weights", "output_bias")
            return state | {"kind": "perceptron"} | dict(zip(names, old["layers_"], strict=True))
        case "KernelRidge":
            return state | _kernel_ridge(old)
        case "Forest":
            return state | {"kind": "forest"} | _forests(old)
        case "ExtraTrees":
            return state | {"kind": "extra-trees"} | _forests(old)
    raise ValueError(f"it holds {old.class_name}, which is not a base predictor")


def _kernel_ridge(old: _StoredObject) -> State:
    return {
        "kind": "kernel-ridge",
        "landmarks": to_state(old["landmarks_"]),
        "gamma": old["gamma_"],
        "coefficients": old["weights_"],
        "intercepts": old["intercepts_"],
    }


def _chain(old: _StoredObject) -> State:
    order, links = old["chain_"]["order_"], old["chain_"]["estimators_"]
    coefficients, label_coefficients, intercepts = weights_by_label(
        [link["coef_"][0] for link in links], [link["intercept_"][0] for link in links], order, old["shrink_"]
    )
    return {
        "kind": "chain",
        "intercepts": intercepts,
        "coefficients": coefficients,
        "label_coefficients": label_coefficients,
        "order": order,
    }


def _boosting(old: _StoredObject) -> State:
    ensembles = []
    for classifier in old["estimators_"]:
        node_records = [tree["nodes"] for (tree,) in classifier["_predictors"]]
        ensembles.append(trees_from_records(node_records, classifier["_baseline_prediction"].item()))
    return {"kind": "boosting", "ensembles": to_state(ensembles)}


def _plugin(old: _StoredObject) -> State:
    multi_output = old["joint_"] is not None
    estimators = old.as_skops("joint_", in_list=True) if multi_output else old.as_skops("estimators_")
    return {"kind": "plug-in", "estimators": estimators, "multi_output": multi_output}


def _forests(old: _StoredObject) -> State:
    forest_of_output = np.full(len(old["means_"]), -1)
    for number, columns in enumerate(old["columns_"]):
        forest_of_output[columns] = number
    forests = [
        _sketched_trees(forest) if forest.class_name == "SketchedForest" else _trees(forest)
        for forest in old["forests_"]
    ]
    return {"means": old["means_"], "forests": to_state(forests), "forest_of_output": forest_of_output}


def _trees(forest: _StoredObject) -> Trees:
    return Trees.from_nodes(_tree_nodes(estimator["tree_"]) for estimator in forest["estimators_"])


def _tree_nodes(tree: _StoredObject) -> TreeNodes:
    nodes = tree["nodes"]
    left, right = nodes["left_child"], nodes["right_child"]
    return TreeNodes(left == -1, left, right, nodes["feature"], nodes["threshold"], tree["values"][:, :, 0])


def _sketched_trees(old: _StoredObject) -> Trees:
    """Format 1 kept each training row's node in each tree, and left scikit-learn to repeat the trees' draws."""
    forest, targets, nodes_of_rows = old["forest"], old["targets"], old["homes"]
    draws = min(forest["_n_samples_bootstrap"], len(targets))
    drawn, leaves = [], []
    first_leaf = 0
    for estimator, nodes in zip(forest["estimators_"], nodes_of_rows.T, strict=True):
        drawn.append(np.random.RandomState(estimator["random_state"]).randint(0, len(targets), draws))
        is_leaf = _tree_nodes(estimator["tree_"]).is_leaf
        if len(nodes) != len(targets) or not is_leaf[nodes].all():
            raise ValueError("a training row of its forest lies in no leaf")
        leaves.append(first_leaf + is_leaf.cumsum()[nodes] - 1)
        first_leaf += is_leaf.sum()
    trees = _trees(forest)
    trees.check()
    trees.average_in_leaves(targets, np.column_stack(leaves), drawn)
    return trees


def _stack(old: _StoredObject) -> State:
    state = _field(old)
    if old.class_name == "TargetStack":
        residuals = old.get("residuals")  # 0.1 had none
        return state | {
            "kind": "targets",
            "edgeless_alpha": old["edgeless"]["alpha_"],
            "smoothing": float(old["share"]),
            "target_mean": old["centre"],
            "target_scale": old["spread"],
            "varying": old["varying"],
            "std_factors": old["widths"],
            "residuals": residuals and _residuals(residuals),
            "held_out_range": None,
        }
    calibration = old["calibration"]
    state["calibration"] = calibration and dict(zip(("slopes", "intercepts"), calibration, strict=True))
    state["method"] = old["field"]["method"]
    if old.class_name == "JointStack":
        return state | {"kind": "joint", "loadings": old["copula"]["loadings_"]}
    return state | {"kind": "labels"}


def _residuals(old: _StoredObject) -> State:
    return _field(old) | {"varying": old["useful"], "marginal_std": old["deviations"]}


def _field(owner: _StoredObject) -> State:
    graphs = to_state([_graph(graph) for graph in owner["graphs"]])
    return {"alpha": owner["field"]["alpha_"], "beta": owner["field"]["beta_"], "graphs": graphs}


def _graph(stored: np.ndarray | list[Any]) -> np.ndarray | sparse.csr_array:
    if isinstance(stored, np.ndarray):
        return stored
    (weights, (rows, columns)), shape = stored
    return sparse.csr_array((weights, (rows, columns)), tuple(shape))
