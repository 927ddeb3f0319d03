"""`forEach`, and waiting for instances and for other entries."""

import pytest

from support.specs import errors, resolved, warnings

TENANTS = """
shared:
  tenants: {acme: {plan: gold}, globex: {plan: free}}
clusters:
  a:
  b: {shared: {tenants: {globex: !unset, hooli: {plan: free}}}}
  none: {shared: {tenants: !replace {}}}
services:
  db: {forEach: << shared.tenants >>}
  portal:
    forEach: << shared.tenants >>
    namespace: << each.key >>
    dependsOn: [db-<< each.key >>]
    values: {plan: << each.value.plan >>, name: << service.name >>}
  billing:
    dependsOn: [portal]
    values: {first: "<< services.portal-acme.namespace | default('nobody') >>"}
"""


def test_each_cluster_gets_the_instances_of_its_own_map():
    found = resolved(TENANTS)
    assert list(found["b"]) == ["db-acme", "db-hooli", "portal-acme", "portal-hooli", "billing"]
    hooli = found["b"]["portal-hooli"]
    assert (hooli["namespace"], hooli["release"]) == ("hooli", "portal-hooli")
    assert hooli["values"] == {"plan": "free", "name": "portal-hooli"}
    assert hooli["dependsOn"] == ["db-hooli"]


def test_a_definition_in_depends_on_stands_for_its_instances_there():
    billing = {name: each["billing"] for name, each in resolved(TENANTS).items()}
    assert billing["a"]["dependsOn"] == ["portal-acme", "portal-globex"]
    assert billing["none"]["dependsOn"] == []
    assert [each["values"]["first"] for each in billing.values()] == ["acme", "acme", "nobody"]


def test_in_a_list_the_value_is_the_name_too():
    found = resolved("services: {w: {forEach: [a, 7], values: {v: << each.value >>}}}")["a"]
    assert {name: each["values"]["v"] for name, each in found.items()} == {"w-7": "7", "w-a": "a"}


def test_an_instance_can_be_switched_off_and_so_can_all_where_their_map_is_undefined():
    found = resolved("""
        clusters: {a: {shared: {t: {x: true, z: false}}}, b: }
        services:
          w:
            forEach: << shared.t >>
            enabled: << each.value >>
            overrides: {b: {enabled: false}}
    """)
    assert {name: list(each) for name, each in found.items()} == {"a": ["w-x"], "b": []}


@pytest.mark.parametrize(
    ("services", "said"),
    [
        ("{w: {forEach: [Big]}}", "1:26: error: 'w-Big' cannot be the name of a service"),
        ("{w: {forEach: [x]}, w-x: }", "the instance w-x of w has a name that is taken"),
        (
            "{w: {forEach: [x-z]}, w-x: {forEach: [z]}}",
            "the instance w-x-z of w-x has a name that is",
        ),
        ("{w: {forEach: [x, x]}}", "forEach lists x twice"),
        ("{w: {forEach: [{name: x}]}}", "an item of forEach must be a name, not a map"),
        ("{w: {forEach: [no]}}", "an item of forEach must be a name, not a boolean"),
        ("{w: {forEach: x}}", "forEach takes a map or a list of names, not text"),
        ("{w: {forEach: << cluster.name >>}}", "forEach takes a map or a list of names, not text"),
        ("{w: {forEach: }}", "`forEach` is empty"),
        ("{w: {forEach: !append [x]}}", "!append cannot stand here"),
        ("{w: {values: {a: << each.key >>}}}", "known only to the instances that `forEach` makes"),
        ("{w: {forEach: [x]}, v: {values: {a: << services.w.release >>}}}", "w has instances"),
        (
            "{w: {forEach: [x]}, v: {forEach: << services.w-x.values >>}}",
            "cannot depend on the instance",
        ),
        ("{w: {forEach: [x], only: []}, v: {dependsOn: [w]}}", "w is not deployed wherever"),
        ("{w: {forEach: [x, z], release: one}}", "the release one in the namespace p is taken"),
    ],
)
def test_a_mistake_is_located_and_causes_no_other(services, said):
    found = errors(f"services: {services}")
    assert said in found
    assert found.count("error:") == 1


def test_instances_count_towards_the_limit_on_deployments():
    clusters = ", ".join(f"c{n}: " for n in range(300))
    names = ", ".join(f"t{n}" for n in range(1000))
    body = f"clusters: {{{clusters}}}\nservices: {{w: {{forEach: [{names}]}}}}"
    assert "clusters times services is over the limit" in errors(body)


ENTRIES = """
clusters: {platform: {target: hub}, tenant: {target: hub}, far: }
services:
  operator: {only: [platform, far], dependsOn: [%s]}
  app: {only: [tenant], dependsOn: [%s]}
"""


def test_a_service_waits_for_one_of_another_entry_on_its_cluster():
    found = resolved(ENTRIES % ("", "{name: operator, entry: platform}"))
    assert found["tenant"]["app"]["dependsOn"] == [{"name": "operator", "entry": "platform"}]


def test_a_dependency_that_another_entry_has_is_not_dropped_in_silence():
    way_out = "{name: operator, entry: platform}"
    assert way_out in errors(ENTRIES % ("", "operator"))
    assert way_out in warnings(ENTRIES % ("", "{name: operator, optional: true}"))


@pytest.mark.parametrize(
    ("of_operator", "of_app", "said"),
    [
        ("", "{name: operator, entry: far, optional: true}", "far has another target"),
        ("", "{name: operator, entry: platfrom}", "did you mean platform?"),
        ("", "{name: app, entry: platform}", "app is not deployed on platform"),
        (
            "{name: app, entry: << cluster.name | replace('platform', 'tenant') >>}",
            "{name: operator, entry: platform}",
            "a cycle: app of tenant -> operator of platform -> app of tenant",
        ),
    ],
)
def test_a_wrong_entry_is_an_error(of_operator, of_app, said):
    quoted = of_operator.replace("<<", '"<<').replace(">>", '>>"')
    assert said in errors(ENTRIES % (quoted, of_app))
