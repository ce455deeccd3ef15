"""Slips in a user's hierarchy are refused, and a taxonomy larger than the labels is not."""

import pytest

from mlchain.errors import InputError
from mlchain.label_tree.hierarchy import as_parents, unused_names


def parents(child, label, **more):
    return as_parents({"group": ["first", child], **more}, ["first", label])[0].tolist()


@pytest.mark.parametrize(
    ("typed", "label"),
    [
        ("Top", "top"),
        ("top ", "top"),
        ("topp", "top"),
        ("tpo", "top"),
        ("upper left", "upper_left"),
        ("uper_left", "upper_left"),
        ("upper_lfet", "upper_left"),
        ("Upper-rigt", "upper_right"),
        ("catagory_12", "category_12"),
        ("cat1", "cat_1"),
        ("cafe", "café"),
    ],
)
def test_a_misspelt_child_is_refused(typed, label):
    with pytest.raises(InputError, match=f"'{typed}' is not a label. Did you mean '{label}'"):
        parents(typed, label)
    assert parents(typed, label, **{label: []}) == [3, 2, -1, 2]


@pytest.mark.parametrize(
    ("other", "label"),
    [
        ("cat_1", "cat_2"),
        ("category_1", "category_11"),
        ("class_a", "class_b"),
        ("cat", "car"),
        ("1_12", "11_2"),
        ("C++", "C#"),
        ("north_america", "south_america"),
        ("upper_left", "lower_left"),
        (10234, "10243"),
    ],
)
def test_a_different_name_is_dropped(other, label):
    assert parents(other, label) == [3, 2, -1, 2]


def test_a_name_like_a_label_that_has_its_place_is_dropped():
    assert parents("goat", "boat", craft=["boat"]) == [3, 4, -1, 2, 2]


def test_a_leaf_may_be_named_like_its_ancestor():
    assert parents("groups", "second") == [3, 2, -1, 2]


def test_a_misspelt_group_is_refused():
    with pytest.raises(InputError, match=r"Did you mean 'mammal'.*remove 'mamal'"):
        parents("mamal", "dog", mammal=["dog"])
    with pytest.raises(InputError, match=r"'group' is not a label\. Did you mean 'Group'"):
        parents("unused", "Group")


def test_one_message_names_several_slips():
    with pytest.raises(InputError, match=r"'Cat' is not.*Also check 'Dog' for 'dog'\."):
        as_parents({"pet": ["Cat", "Dog"]}, ["cat", "dog"])


def test_names_match_across_unicode_forms():
    assert parents("cafe\u0301", "café") == parents("café", "cafe\u0301") == [3, 3, -1, 2]


def test_unused_names_are_the_childless_ones_that_are_no_label():
    hierarchy = {"sport": ["golf", "fotbal", "ball"], "ball": ["tennis"]}
    assert unused_names(hierarchy, ["golf", "tennis", "football"]) == ["fotbal"]
