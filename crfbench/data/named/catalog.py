"""The data sets that have a name. Listing them imports no numerical library."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from crfbench.errors import UserError, unknown
from crfbench.spec import FILE_KEYS, DataSpec, TaskName

_TABLES = "crfbench.data.named.readers"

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
    return Named("node", summary, credit, "crfbench.data.named.readers:read_planetoid", name)


def _mulan(name: str, summary: str, credit: str) -> Named:
    return Named("multilabel", summary, f"{credit}, through Mulan", f"{_TABLES}:read_multilabel", name)


def _multi_target(name: str, summary: str, credit: str) -> Named:
    return Named("regression", summary, f"{credit}, through Mulan", f"{_TABLES}:read_multi_target", name)


def _highway(summary: str, reader: str) -> Named:
    return Named("hybrid", summary, "Petrović, Hybrid-GCRF-GCRFBC", f"{_TABLES}:{reader}", "highway-adasevci")


CATALOG: dict[str, Named | Generated] = {
    "cora": _citations("cora", "2,708 papers, 7 classes"),
    "citeseer": _citations("citeseer", "3,327 papers, 6 classes"),
    "pubmed": _citations("pubmed", "19,717 papers, 3 classes"),
    "chameleon-filtered": Named(
        "node",
        "890 pages whose neighbours often differ in class",
        "Platonov et al. 2023",
        "crfbench.data.formats.npz:read_npz_in",
        "chameleon-filtered",
    ),
    "digits": Named(
        "node",
        "1,797 images, each joined to its 10 nearest",
        "Alpaydin and Kaynak 1998, through scikit-learn",
        "crfbench.data.named.readers:read_digits",
    ),
    "sbm": Generated(
        "node", "Stochastic block model of any size", "crfbench.data.named.generators:BlockModel"
    ),
    "yeast": _mulan("yeast", "2,417 genes, 14 functions", "Elisseeff and Weston 2001"),
    "scene": _mulan("scene", "2,407 images, 6 labels", "Boutell et al. 2004"),
    "emotions": _mulan("emotions", "593 songs, 6 moods", "Trohidis et al. 2008"),
    "medical": _mulan("medical", "978 clinical notes as sparse words, 45 codes", "Pestian et al. 2007"),
    "cal500": _mulan("cal500", "502 songs, 174 tags", "Turnbull et al. 2008"),
    "gcrfbc-sample": Generated(
        "multilabel", "Labels drawn from a GCRFBC", "crfbench.data.named.generators:LabelSample"
    ),
    "wq": _multi_target("wq", "1,060 river samples, 14 taxa", "Džeroski et al. 2000"),
    "enb": _multi_target("enb", "768 buildings, heating and cooling load", "Tsanas and Xifara 2012"),
    "oes10": _multi_target("oes10", "403 cities, 16 occupations", "Spyromitros-Xioufis et al. 2016"),
    "gcrf-sample": Generated(
        "regression", "Targets drawn from a GCRF", "crfbench.data.named.generators:TargetSample"
    ),
    "highway-adasevci": _highway("5,038 ten-minute rows, speeds on 6 road sections", "read_highway"),
    "highway-adasevci-live": _highway("The same without its 2,735-row outage", "read_live_highway"),
    "hybrid-sample": Generated(
        "hybrid", "GCRF targets with GCRFBC nulls", "crfbench.data.named.generators:HybridSample"
    ),
}


def existing_file(source: str) -> Path:
    """The file that a source outside the catalog must be."""
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if path.suffix and ":" not in path.name:
        raise UserError(f"There is no file {path}.", about=path.name)
    raise UserError(str(unknown("data set", path.name.partition(":")[0], CATALOG)), about=path.name)


def files_of(spec: DataSpec) -> dict[str, str]:
    """By the key that names each."""
    files = {key: file for key in FILE_KEYS if (file := getattr(spec, key))}
    if spec.family in (*CATALOG, "pyg"):
        del files["source"]
    return files


def anchored(spec: AnySpec, folder: Path) -> AnySpec:
    """The same description, with its relative paths starting from `folder`."""

    def beside(file: str) -> str:
        return str(folder / Path(file).expanduser())

    targets = tuple(beside(name) if name.lower().endswith(".xml") else name for name in spec.target)
    return spec.model_copy(
        update={key: beside(file) for key, file in files_of(spec).items()} | {"target": targets}
    )
