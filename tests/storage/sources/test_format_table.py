import pkgutil

from typica.storage.sources import formats
from typica.storage.sources.formats import FORMATS, Archive, Format, format_of


def test_every_module_is_in_the_table():
    modules = [module.name for module in pkgutil.iter_modules(formats.__path__)]
    assert sorted(FORMATS) == sorted(modules)


def test_each_access_leads_back_to_its_own_format():
    for format_ in formats.formats(Format):
        accesses = format_.random_access + format_.sequential_access
        assert {id(format_of(access)) for access in accesses} == {id(format_)}
        if isinstance(format_, Archive):
            assert set(format_.signatures.values()) == set(accesses)
