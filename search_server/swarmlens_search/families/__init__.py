"""The model families. Each has a space of candidates, and trains and exports them."""

from swarmlens_search.families.compact.space import CompactSpace
from swarmlens_search.families.conv_dense.space import ConvDenseSpace
from swarmlens_search.families.family import Family, KerasFamily
from swarmlens_search.families.fine_tuned.family import FineTunedFamily
from swarmlens_search.families.fine_tuned.space import FineTunedSpace
from swarmlens_search.families.own.space import OwnSpace
from swarmlens_search.families.pretrained.family import PretrainedFamily
from swarmlens_search.families.pretrained.space import PretrainedSpace
from swarmlens_search.families.sections.space import SectionsSpace
from swarmlens_search.families.space import Candidate, Space

# Each is listed under the name that `--space` takes. A plug-in adds its own.
FAMILIES: dict[str, Family] = {
    "compact": KerasFamily(CompactSpace),
    "conv-dense": KerasFamily(ConvDenseSpace),
    "fine-tuned": FineTunedFamily(FineTunedSpace),
    "pretrained": PretrainedFamily(PretrainedSpace),
    "sections": KerasFamily(SectionsSpace),
}
# This one trains all spaces that users declare.
OWN = KerasFamily(OwnSpace)


def family_named(space: str) -> Family:
    return FAMILIES.get(space, OWN)


def family_of(candidate: Candidate) -> Family:
    return next(f for f in (*FAMILIES.values(), OWN) if f.space.candidate_type is type(candidate))


def space_name(space: Space) -> str:
    return next((name for name, f in FAMILIES.items() if f.space is type(space)), "")
