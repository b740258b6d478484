"""``help()`` describes every public parameter and fitted attribute."""

import inspect
import re
from functools import cached_property

import pytest
from sklearn.base import BaseEstimator

import torchml
from torchml.base.estimators.state import Learned

PUBLIC = {name: getattr(torchml, name) for name in torchml.__all__}
PUBLIC |= {f"metrics.{name}": getattr(torchml.metrics, name) for name in torchml.metrics.__all__}
# The splitters that are scikit-learn's own classes are described there.
PUBLIC = {name: own for name, own in PUBLIC.items() if own.__module__.startswith("torchml")}
ESTIMATORS = {
    name: own
    for name, own in PUBLIC.items()
    if isinstance(own, type) and issubclass(own, BaseEstimator)
}


def entries(documented, section):
    """The names that have an entry, with a type and a description, in a section of a docstring."""
    parts = re.split(
        r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(documented.__doc__ or ""), flags=re.M
    )
    body = dict(zip(parts[1::2], parts[2::2], strict=True)).get(section, "")
    heads = re.findall(r"^(\S[^\n]*?) : \S.*\n {4}\S", body, flags=re.M)
    return {name.strip(" *") for head in heads for name in head.split(",")}


def parameters(documented):
    return set(inspect.signature(documented).parameters) - {"self"}


def own_methods(kind):
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        if not name.startswith("_") and method.__module__.startswith("torchml."):
            yield name, method


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_described(name):
    public = PUBLIC[name]
    assert public.__doc__
    if not (isinstance(public, type) and issubclass(public, Exception)):
        assert entries(public, "Parameters") == parameters(public)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_fitted_attribute_is_described(name):
    members = inspect.getmembers_static(ESTIMATORS[name])
    fitted = {
        attribute
        for attribute, own in members
        if re.fullmatch(r"[a-zA-Z]\w*_", attribute)
        and isinstance(own, Learned | property | cached_property)
    }
    assert fitted
    assert entries(ESTIMATORS[name], "Attributes") == fitted


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_method_says_what_it_does_and_what_its_arguments_are(name):
    usual = {"X", "y", "sample_weight"}  # which mean the same everywhere
    for called, method in own_methods(ESTIMATORS[name]):
        assert method.__doc__, called
        assert parameters(method) - usual <= entries(method, "Parameters"), called


def test_an_entry_needs_a_type_and_a_description():
    def documented():
        """Summary.

        Parameters
        ----------
        a, b : int
            Described.
        c : int
        d
            With no type.
        **e : dict
            Described.

        Returns
        -------
        f : int
            In another section.
        """

    assert entries(documented, "Parameters") == {"a", "b", "e"}
