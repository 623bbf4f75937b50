"""Value trees, against a dictionary of cells."""

import pickle

import numpy as np
import pytest

import logjoint as lj


def keys(tree):
    return [str(key) for key in tree]


def test_keys_are_in_tree_order():
    tree = lj.ValueTree({"a.p": 1, "x[1]": 2, "b": 3, "a.q": 4, "x[0]": 5})
    assert keys(tree) == ["a.p", "a.q", "x[0]", "x[1]", "b"]
    assert list(tree["x"]) == [5, 2]
    assert tree["a"]["q"] == 4
    assert lj.ValueTree({"a": {"p": 1}})["a.p"] == 1


def test_addresses_match_by_cells():
    tree = lj.ValueTree({"x": np.arange(6).reshape(2, 3), "y[0:2]": [1, 2], "y[2]": 3})
    assert list(tree["x[1]"]) == list(tree["x[1, :]"]) == [3, 4, 5]
    assert list(tree["y[1:]"]) == [2, 3]
    assert tree == {"x[0]": [0, 1, 2], "x[1, 0:3]": [3, 4, 5], "y": [1, 2, 3]}
    assert "x[2]" not in tree and "x[0, 0:4]" not in tree


def test_a_name_without_the_step_stacks_the_steps():
    tree = lj.ValueTree({("chain", t, "h"): [t, -t] for t in range(3)})
    assert keys(tree) == ["chain[0].h", "chain[1].h", "chain[2].h"]
    assert tree["chain", "h"].shape == (3, 2)
    assert tree["chain", 2]["h[1]"] == tree["chain[2].h[1]"] == -2


def test_holes_and_masks_are_the_same():
    tree = lj.ValueTree({"x": np.ma.array([1.0, np.nan, 3.0], mask=[0, 1, 0])})
    assert tree == {"x[0]": 1, "x[2]": 3}
    assert isinstance(tree["x"], lj.PartialArray)
    assert list(tree["x"].mask) == [True, False, True]
    for address in ("x[1]", "x[0:2]", "x[3]"):
        with pytest.raises(KeyError, match="x"):
            tree[address]


def test_a_block_is_read_whole_and_dropped_whole():
    block = lj.TransformedValue([0.1, 0.2], lj.DynamicLink())
    tree = lj.ValueTree({"x[0:3]": block, "x[3]": 1.0})
    assert keys(tree) == ["x[0:3]", "x[3]"]
    assert tree["x[0:3:1]"] is block
    for address in ("x[0]", "x[0:2]", "x[1:4]"):
        with pytest.raises(KeyError, match="block"):
            tree[address]
    tree["x[1]"] = 5.0
    assert keys(tree) == ["x[1]", "x[3]"]


def test_merging_lets_the_right_side_win_and_changes_neither():
    whole = np.array([1.0, 2.0, 3.0])
    left, right = lj.ValueTree({"x": whole, "y": 1}), lj.ValueTree({"x[1]": 9, "z": 2})
    merged = left | right
    assert keys(merged) == ["x", "y", "z"]
    assert list(merged["x"]) == [1, 9, 3]
    assert list(whole) == list(left["x"]) == [1, 2, 3]


def test_cells_may_differ_in_shape_and_depth():
    tree = lj.ValueTree({"x[0].z": 1.0, "x[1].z": [1.0, 2.0], "x[2].z[1]": 7.0, "x[3].z.y": 4})
    assert keys(tree) == ["x[0].z", "x[1].z", "x[2].z[1]", "x[3].z.y"]
    assert (tree["x[1].z[1]"], tree["x[2].z[1]"], tree["x[3].z"]["y"]) == (2, 7, 4)
    other = lj.ValueTree(dict(reversed(list(tree.items()))))
    assert other == tree


def test_batch_axes_come_first_and_are_not_addressed():
    tree = lj.ValueTree({"x": np.ones((5, 3)), "y[0]": np.arange(5)}, batch_shape=(5,))
    tree["y[1:3]"] = np.zeros((5, 2))
    assert (tree["x[1]"].shape, tree["x[0:2]"].shape, tree["y"].shape) == ((5,), (5, 2), (5, 3))
    assert "y[0, 0]" not in tree


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(KeyError, match="did you mean 'sigma'"):
        lj.ValueTree({"sigma": 1})["simga"]


def test_a_value_of_the_wrong_length_is_refused():
    with pytest.raises(lj.ModelError, match=r"x\[0:3\].*\(3,\).*\(2,\)"):
        lj.ValueTree({"x[0:3]": [1, 2]})


def test_printing_shows_the_tree():
    assert repr(lj.ValueTree({"a.b": 1.5, "x[1]": 2})).splitlines() == [
        "ValueTree",
        "├─ a",
        "│  └─ b => 1.5",
        "└─ x => PartialArray shape=(2,)",
        "   └─ [1] => 2",
    ]


def random_entry(rng):
    start = int(rng.integers(4))
    return start if rng.random() < 0.5 else slice(start, start + int(rng.integers(1, 3)))


@pytest.mark.parametrize("seed", range(30))
def test_random_edits_agree_with_a_dictionary_of_cells(seed):
    rng = np.random.default_rng(seed)
    grid = np.arange(36).reshape(6, 6)
    tree, cells = lj.ValueTree(), {}
    for _ in range(25):
        index = (random_entry(rng), random_entry(rng))
        covered = np.ravel(grid[index]).tolist()
        blocks = {cells[cell] for cell in covered if isinstance(cells.get(cell), str)}
        cells = {c: v for c, v in cells.items() if c not in covered and v not in blocks}
        action = rng.choice(
            ["numbers", "block", "delete"], p=[0.6, 0.2 * (seed % 2), 0.4 - 0.2 * (seed % 2)]
        )
        if action == "delete":
            tree.discard(("x", *index))
        elif action == "block":
            tree["x", *index] = label = f"block {rng.random()}"
            cells |= dict.fromkeys(covered, label)
        else:
            tree = tree | {lj.VarName("x", *index): (value := rng.normal(size=grid[index].shape))}
            cells |= dict(zip(covered, value.ravel().tolist(), strict=True))
        found = {}
        for name, value in pickle.loads(pickle.dumps(tree)).items():
            where = tuple(slice(e.start, e.stop) if isinstance(e, range) else e for e in name.index)
            found |= dict.fromkeys(np.ravel(grid[where]).tolist(), value)
        assert found == cells


def test_branches_follow_deletions_and_copies():
    tree = lj.ValueTree({"a.b.c": 1.0, "a.d[0]": 2.0, "e": 3.0})
    other = tree.copy()
    del tree["a.b"]
    other["a.f"] = 4.0
    assert "a.b" not in tree and tree.get("a.b", 5) == 5 and tree["a"] == {"d[0]": 2.0}
    assert other["a"]["b"] == {"c": 1.0} and other.get("a") == {"b.c": 1, "d[0]": 2, "f": 4}
    assert (tree.setdefault("a.b.c", 6.0), tree.setdefault("e", 7.0)) == (6.0, 3.0)
    assert tree["a.b"] == {"c": 6.0}
