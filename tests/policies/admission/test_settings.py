from policies.admission.settings import DeclaredSettings, resolve_settings
from policies.topology import Policy, Scope

from .cases import zones

BOTH = zones(cpu=[0, 8], memory=[8, 8]).layout


def managers(layout, **declared):
    settings = resolve_settings(DeclaredSettings(**declared), layout, None, None)
    return settings.static_cpu, settings.static_memory


def test_a_manager_is_on_if_the_zones_show_its_resource():
    assert managers(BOTH) == (True, True)
    assert managers(zones(cpu=[0, 0], gpu=[1, 1]).layout, static_cpu=True) == (False, False)
    assert managers(BOTH, static_memory=False) == (True, False)


def test_the_nrt_wins_over_the_pool_and_the_pool_over_the_defaults():
    declared = DeclaredSettings(Policy.RESTRICTED, Scope.POD)
    assert resolve_settings(declared, BOTH, Policy.NONE, None)[:2] == (Policy.NONE, Scope.POD)
    assert resolve_settings(DeclaredSettings(), BOTH, None, None)[:2] == ("none", "container")
