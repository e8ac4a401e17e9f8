import json
import random
import warnings

import pytest

from crm_merge import UndoRefused, actions
from crm_merge.models import Merge
from tests.libraries.project import models as m
from tests.libraries.project.tools import dump, fresh, held, merge, merged

pytestmark = [pytest.mark.django_db, pytest.mark.filterwarnings("ignore:.*(deprecated|removed)")]

LINKED = (m.Mptt, m.SortedMptt, m.Folder)
SORTED = (m.SortedMptt, m.SortedPathNode)
every_tree = pytest.mark.parametrize(
    "model", [*LINKED, m.PathNode, m.SortedPathNode, m.SetNode, m.ListNode]
)


def call(node, method, *arguments, **options):
    """treebeard has moved its methods from the model to its manager."""
    with warnings.catch_warnings(action="ignore"):
        return getattr(node, method)(*arguments, **options)


def add(model, name, parent=None):
    if model in LINKED:
        return model.objects.create(name=name, parent=parent and fresh(parent))
    return (
        call(fresh(parent), "add_child", name=name)
        if parent
        else call(model, "add_root", name=name)
    )


def move(node, parent):
    node, parent = fresh(node), fresh(parent)
    if type(node) in LINKED:
        node.parent = parent
        node.save()
    else:
        call(node, "move", parent, "sorted-child" if type(node) in SORTED else "last-child")


def grow(model, paths):
    """Each word is a node, whose parent is that word without its last letter."""
    nodes = {}
    for name in paths.split():
        nodes[name] = add(model, name, nodes.get(name[:-1]))
    return nodes


def parents(model):
    """Each node's parent by name, having checked that the library's positions agree."""
    nodes = list(model.objects.all())
    if model in LINKED or model is m.ListNode:
        found = {node: node.parent for node in nodes}
    else:
        found = {node: call(node, "get_parent") for node in nodes}

    def below(node):
        return {n for child, up in found.items() if up == node for n in (child, *below(child))}

    for node in nodes if model is not m.Folder else ():
        assert set(call(node, "get_descendants")) == below(node)
        if model in SORTED and node in found.values():
            children = [child.name for child in call(node, "get_children")]
            assert children == sorted(children)
        if hasattr(node, "lft"):
            assert call(node, "get_descendant_count") == len(below(node))
    if hasattr(model, "numchild"):
        assert not any(call(model, "find_problems"))
    return {node.name: parent and parent.name for node, parent in found.items()}


TREE = "r ra rb rc raz rby rbx rbxq s"


@every_tree
@pytest.mark.parametrize(
    ("names", "changes"),
    [
        ("ra rb", {"rbx": "ra", "rby": "ra"}),
        ("s r raz", {"ra": "s", "rb": "s", "rc": "s"}),
        ("rbxq rb", {"rbxq": "r", "rbx": "rbxq", "rby": "rbxq"}),
        ("rb r", {"rb": None, "ra": "rb", "rc": "rb"}),
    ],
)
def test_the_survivor_gets_the_children_and_undo_restores_every_position(model, names, changes):
    nodes = grow(model, TREE)
    expected = {n: changes.get(n, n[:-1] or None) for n in nodes if n not in names.split()[1:]}
    with merged(*(nodes[name] for name in names.split())):
        assert parents(model) == expected


@every_tree
def test_undo_keeps_later_additions_and_moves(model):
    nodes = grow(model, "r ra rb raz rby rbx s")
    done = merge(nodes["ra"], nodes["rb"])
    add(model, "rd", nodes["r"]), add(model, "new", nodes["ra"]), add(model, "under", nodes["rbx"])
    move(nodes["rby"], nodes["s"])
    expected = parents(model) | {"rb": "r", "rbx": "rb"}
    actions.undo(done)
    assert parents(model) == expected


@pytest.mark.parametrize("model", SORTED)
def test_undo_sorts_a_node_in_among_new_siblings(model):
    nodes = grow(model, "r ra rz")
    done = merge(nodes["ra"], nodes["rz"])
    add(model, "rm", nodes["r"])
    actions.undo(done)
    assert [node.name for node in model.objects.all()] == ["r", "ra", "rm", "rz"]


@every_tree
def test_undo_makes_no_loop(model):
    nodes = grow(model, "r ra rb rba rbaq")
    done = merge(nodes["ra"], nodes["rba"])
    move(nodes["rb"], nodes["rbaq"])
    if hasattr(model, "parent"):
        with pytest.raises(UndoRefused, match="its own ancestor"):
            actions.undo(done)
    else:
        actions.undo(done)
        assert parents(model).items() >= {"rba": "rb", "rb": "rbaq", "rbaq": "ra"}.items()


@every_tree
def test_a_run_of_merges_in_one_tree_is_undone_exactly(model):
    chance, nodes = random.Random(3), []
    for at in range(18):
        nodes.append(add(model, f"{chance.randrange(100):02}{at}", chance.choice([None, *nodes])))
    before, pks = dump(), chance.sample([node.pk for node in nodes], 12)
    run = actions.merge_many(model, zip(pks[::2], pks[1::2], strict=True))
    assert (run.merged, len(parents(model))) == (6, 12)
    actions.undo(run)
    assert dump() == before


@pytest.mark.parametrize("model", [m.Mptt, m.PathNode, m.SetNode])
def test_a_snapshot_without_places_is_undone_soundly(model):
    nodes = grow(model, "r ra rb rba rbb s")
    expected, done = parents(model), merge(nodes["ra"], nodes["rbb"])
    stored = json.loads(done.snapshot)
    del stored["places"]
    Merge.objects.update(snapshot=json.dumps(stored))
    actions.undo(done)
    assert parents(model) == expected


def test_the_preview_counts_children_that_no_link_leads_to():
    nodes = grow(m.PathNode, TREE)
    (note,) = actions.preview([nodes["ra"], nodes["rb"]], survivor=nodes["ra"]).related.notes
    assert note.startswith("2 children move under the surviving record")


def test_colliding_nodes_of_another_tree_hold_the_set():
    teams = [m.Team.objects.create(), m.Team.objects.create()]
    for team in teams:
        m.Shelf.objects.create(team=team)
    assert held(*teams, collisions={"shelf": "keep_survivor"}) == ["blocked"]
