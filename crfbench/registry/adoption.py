"""A plug-in as an entry of the registry."""

from crfbench.errors import UserError
from crfbench.plugins import require_estimator
from crfbench.registry.entry import ModelEntry
from crfbench.registry.peers import NETWORK_MEMORY
from crfbench.registry.tables import behind_classifier
from crfbench.settings import Settings
from crfbench.settings.keywords import settings_of
from crfbench.settings.networks import NetworkSettings
from crfbench.spec import TaskName

_NODE_ESTIMATOR = "crfbench.baselines.plugin:NodeEstimator"
_TABLE_ESTIMATOR = "crfbench.baselines.plain:PlainModel"


def is_network(model: type) -> bool:
    return any(base.__module__ == "torch.nn.modules.module" for base in model.__mro__)


def adopt(name: str, model: type, task: TaskName) -> ModelEntry:
    summary, arguments = (model.__doc__ or "A plug-in").strip().partition("\n")[0], {"name": name}
    if is_network(model):
        if task != "node":
            raise UserError(f"{name} is a torch module, which needs a graph. Give --edges or --knn.", name)
        settings = settings_of(model, NetworkSettings)
        return ModelEntry(
            name,
            summary,
            "crfbench.gnn.plugin:PluginNetwork",
            settings,
            arguments=arguments,
            memory=NETWORK_MEMORY,
        )
    require_estimator(name, classifies=task in ("node", "multilabel"))
    implementation = _NODE_ESTIMATOR if task == "node" else _TABLE_ESTIMATOR
    entry = ModelEntry(name, summary, implementation, settings_of(model, Settings), arguments=arguments)
    return behind_classifier("rf", entry) if task == "hybrid" else entry
