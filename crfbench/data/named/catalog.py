"""The data sets that have a name, and the files of those that have none. This imports no numerical library."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from crfbench.errors import UserError, unknown
from crfbench.spec import FILE_KEYS, DataSpec, TaskName

_READERS = "crfbench.data.named.readers"
_GENERATORS = "crfbench.data.named.generators"

AnySpec = TypeVar("AnySpec", bound=DataSpec)


@dataclass(frozen=True)
class Named:
    """A fixed data set.

    Attributes:
        reader: `module:function`, called with the name, after the checked folder if there is a download.
        download: its entry in pinned.toml.
    """

    task: TaskName
    summary: str
    credit: str
    reader: str
    download: str | None = None


@dataclass(frozen=True)
class Generated:
    """A seeded family, asked for as `name:key=value,...`.

    Attributes:
        recipe: `module:Class`, a `Spec` of those keys with a method `generate(name)`.
    """

    task: TaskName
    summary: str
    recipe: str


def _citations(name: str, summary: str) -> Named:
    credit = "Sen et al. 2008; splits by Yang, Cohen and Salakhutdinov 2016"
    return Named("node", summary, credit, f"{_READERS}:read_planetoid", name)


def _mulan(name: str, summary: str, credit: str) -> Named:
    return Named("multilabel", summary, f"{credit}, through Mulan", f"{_READERS}:read_multilabel", name)


def _multi_target(name: str, summary: str, credit: str) -> Named:
    return Named("regression", summary, f"{credit}, through Mulan", f"{_READERS}:read_multi_target", name)


def _highway(summary: str, reader: str) -> Named:
    return Named(
        "hybrid", summary, "Petrović, Hybrid-GCRF-GCRFBC", f"{_READERS}:{reader}", "highway-adasevci"
    )


CATALOG: dict[str, Named | Generated] = {
    "cora": _citations("cora", "2,708 papers, 7 classes"),
    "citeseer": _citations("citeseer", "3,327 papers, 6 classes"),
    "pubmed": _citations("pubmed", "19,717 papers, 3 classes"),
    "chameleon-filtered": Named(
        "node",
        "890 pages whose neighbours often differ in class",
        "Platonov et al. 2023",
        f"{_READERS}:read_npz_graph",
        "chameleon-filtered",
    ),
    "digits": Named(
        "node",
        "1,797 images, each joined to its 10 nearest",
        "Alpaydin and Kaynak 1998, through scikit-learn",
        f"{_READERS}:read_digits",
    ),
    "sbm": Generated("node", "Stochastic block model of any size", f"{_GENERATORS}:BlockModel"),
    "yeast": _mulan("yeast", "2,417 genes, 14 functions", "Elisseeff and Weston 2001"),
    "scene": _mulan("scene", "2,407 images, 6 labels", "Boutell et al. 2004"),
    "emotions": _mulan("emotions", "593 songs, 6 moods", "Trohidis et al. 2008"),
    "medical": _mulan("medical", "978 clinical notes as sparse words, 45 codes", "Pestian et al. 2007"),
    "cal500": _mulan("cal500", "502 songs, 174 tags", "Turnbull et al. 2008"),
    "gcrfbc-sample": Generated("multilabel", "Labels drawn from a GCRFBC", f"{_GENERATORS}:LabelSample"),
    "wq": _multi_target("wq", "1,060 river samples, 14 taxa", "Džeroski et al. 2000"),
    "enb": _multi_target("enb", "768 buildings, heating and cooling load", "Tsanas and Xifara 2012"),
    "oes10": _multi_target("oes10", "403 cities, 16 occupations", "Spyromitros-Xioufis et al. 2016"),
    "gcrf-sample": Generated("regression", "Targets drawn from a GCRF", f"{_GENERATORS}:TargetSample"),
    "highway-adasevci": _highway("5,038 ten-minute rows, speeds on 6 road sections", "read_highway"),
    "highway-adasevci-live": _highway("The same without its 2,735-row outage", "read_live_highway"),
    "hybrid-sample": Generated("hybrid", "GCRF targets with GCRFBC nulls", f"{_GENERATORS}:HybridSample"),
}


def existing_file(source: str) -> Path:
    """The file that a source outside the catalog must be."""
    path = Path(source).expanduser()
    if path.is_file():
        return path
    looks_like_a_file = path.suffix and ":" not in path.name
    if looks_like_a_file:
        raise UserError(f"There is no file {path}.", about=path.name)
    raise UserError(str(unknown("data set", path.name.partition(":")[0], CATALOG)), about=path.name)


def files_of(spec: DataSpec) -> dict[str, str]:
    """The user's files that `spec` names, by the key that names each."""
    files = {key: getattr(spec, key) for key in FILE_KEYS if getattr(spec, key)}
    if spec.family in (*CATALOG, "pyg"):
        del files["source"]
    return files


def anchored(spec: AnySpec, folder: Path) -> AnySpec:
    """The same description, with its relative paths starting from `folder`."""

    def in_folder(file: str) -> str:
        return str(folder / Path(file).expanduser())

    targets = tuple(in_folder(name) if name.lower().endswith(".xml") else name for name in spec.target)
    files = {key: in_folder(file) for key, file in files_of(spec).items()}
    return spec.model_copy(update={**files, "target": targets})
