"""The table of model families, and the key of an identity."""

import subprocess
import sys
from dataclasses import asdict, dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
from networks_kit import save_random_weights
from PIL import ImageStat

from typica.errors import TypicaError
from typica.flows.stages.model import choose_model
from typica.vision.extractor import load_extractor
from typica.vision.models import cards, families
from typica.vision.models.base import DescriptorFamily
from typica.vision.models.cards import identify
from typica.vision.models.families import FAMILIES, model_choices
from typica.vision.models.identity import Identity
from typica.vision.models.networks import load_network

IMAGES = SimpleNamespace(kind="images")
NETWORK = Identity(
    "resnet18.a1_in1k", "timm", 512, "int8", "ab" * 32, {"crop": [224, 224]}, None, {"int8": "cd"}
)


@dataclass(frozen=True)
class LaterIdentity(Identity):
    pooling: str = "token"


def test_the_table_loads_without_the_libraries_of_its_families():
    code = "import sys, typica.vision.models.families; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert not {"numpy", "PIL", "torch", "timm", "torchvision", "numba"}.intersection(loaded)


@pytest.mark.parametrize(
    ("trait", "value", "names"),
    [
        ("reads_images", False, {"precomputed"}),
        ("shares_units", False, {"precomputed"}),
        ("may_be_trained", False, {"phog", "gist"}),
        ("learns_from_labels", True, {"lenet"}),
        ("cpu_rate", 20, {"timm", "torchvision"}),
    ],
)
def test_families_state_their_traits(trait, value, names):
    assert names <= {family.name for family in FAMILIES if getattr(family, trait) == value}
    assert {getattr(family, trait) for family in FAMILIES} != {value}


def test_a_family_in_the_table_is_listed_chosen_and_run(monkeypatch):
    def describe(image, scale):
        return scale * np.array(ImageStat.Stat(image).mean)

    mean = DescriptorFamily(
        name="mean", listed_as="mean", describe=describe, settings={"scale": (1, range(1, 4))}
    )
    for module in (families, cards):
        monkeypatch.setattr(module, "FAMILIES", [*FAMILIES, mean])
    assert model_choices().startswith("a timm name, a torchvision architecture, lenet, phog, gist")
    assert model_choices().endswith(" or mean")
    identity = choose_model(None, IMAGES, "mean:scale=2", None, None).identity
    assert (identity.family, identity.width) == (mean, 3)
    pixels = np.full((5, 5, 3), [1, 2, 3], np.uint8)
    assert load_extractor(identity, None)([pixels]).features.tolist() == [[2, 4, 6]]


def test_a_family_of_a_later_typica_is_refused_clearly():
    with pytest.raises(TypicaError, match="no model family named 'later': upgrade"):
        load_extractor(Identity("later", "later", 3), None)


def test_an_unknown_name_is_told_the_choices_and_the_nearest():
    with pytest.raises(TypicaError, match=rf"give {model_choices()} \(perhaps phog\)"):
        load_network("fhog")


def test_descriptor_names_carry_their_options():
    identity = identify("phog:levels=2")
    assert identity.name == "phog:levels=2,bins=20,angle=180"
    assert (identity.width, identity.sample_width) == (21 * 20, 20)
    assert identify(identity.name) == identity
    for name in ("phog:levels=40", "phog:colour=1", "phog:levels", "gist:bins=3"):
        with pytest.raises(TypicaError, match="has no setting"):
            identify(name)


def test_lenet_needs_training_until_it_has_weights_that_fit(tmp_path):
    identity = identify("lenet")
    assert identity.needs_training
    assert not replace(identity, frozen={"weights": "ab"}).needs_training
    with pytest.raises(TypicaError, match="do not fit lenet"):
        load_network("lenet", save_random_weights(tmp_path / "w"))


@pytest.mark.parametrize(
    ("identity", "key"),
    [
        (NETWORK, "b20cf2655920edc472ace882"),
        (Identity("gist", "gist", 542), "99418d586bac1d9cda89e120"),
    ],
)
def test_keys_are_those_of_typica_0_1_until_a_new_field_is_set(identity, key):
    later = LaterIdentity(**asdict(identity))
    assert identity.key == later.key == key
    assert replace(later, pooling="mean").key != key
