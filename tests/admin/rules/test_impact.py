import pytest

from crm_merge import actions
from crm_merge.admin.rules import impact
from crm_merge.models import DuplicateSet
from tests.admin.rules.driving import Editor, saved, table_of
from tests.host.models import Customer, Label
from tests.host.tools import dump, make, rule

pytestmark = pytest.mark.sqlite_in_ci

MAX = rule("score", "max")


def pair(first, second):
    return actions.create_set([make(Customer, **first), make(Customer, **second)])


def scores(*both):
    return pair(*({"score": score} for score in both))


def approve(duplicate_set):
    actions.approve(duplicate_set, fingerprint=actions.preview_set(duplicate_set).fingerprint)
    return duplicate_set


def summing(editor):
    return editor.press("open:rule-0").fill("part-strategy", "sum").press("view:impact")


def figures(editor):
    return {
        div["id"]: editor.text(f"#{div['id']} dd") for div in editor.soup.select("#figures > div")
    }


def test_it_counts_the_results_that_change_with_examples(edit):
    editor, changing, _same = edit(MAX), scores(1, 2), scores(5, None)
    before = dump()

    summing(editor)

    assert figures(editor)["results-changed"] == "1"
    assert table_of(editor.soup.select_one("#changed-fields")) == [
        ["Score", "1", f"Set {changing.pk}", "2", "3"]
    ]
    assert (dump(), saved()) == (before, MAX)


def test_the_approvals_that_it_calls_voided_are_those_that_saving_voids(edit):
    editor = edit(MAX)
    voided, kept, _unapproved = approve(scores(1, 2)), approve(scores(5, None)), scores(3, 4)

    assert figures(summing(editor))["voided"] == "1 of 2"

    editor.press("save")
    sets = DuplicateSet.objects.filter(pk__in=[voided.pk, kept.pk])
    assert [s for s in sets if s.fingerprint != actions.preview_set(s).fingerprint] == [voided]


def test_it_counts_the_sets_that_would_be_held_and_says_why(edit):
    editor = edit(MAX)
    approve(scores(600, 700))

    assert figures(summing(editor))["newly-held"] == "1"
    assert "Score would not be valid" in editor.text("#new-holds")


def test_it_counts_the_sets_that_would_no_longer_be_held(edit):
    editor = edit(rule("score", "max", hold_if_different=True))
    scores(1, 2)

    editor.press("open:rule-0").fill("part-hold_if_different", False).press("view:impact")

    assert (figures(editor)["released"], figures(editor)["results-changed"]) == ("1", "0")


def test_it_counts_the_sets_with_another_survivor(edit):
    editor = edit({"survivor": [{"by": "lowest", "field": "score"}]})
    scores(1, 2), scores(3, 3)

    editor.press("open:survivor").fill("priority-0-by", "highest").press("view:impact")

    assert figures(editor)["survivors-changed"] == "1"


def test_rules_that_are_not_in_force_are_compared_with_those_that_are(edit, client):
    edit(MAX), scores(1, 2)
    other = actions.save_rules(Customer, rule("score", "sum"), name="Other", activate=False)

    assert figures(Editor(client, other).press("view:impact"))["results-changed"] == "1"


def test_merged_and_dismissed_sets_do_not_count(edit):
    editor = edit(MAX)
    actions.merge_set(scores(1, 2)), actions.dismiss(scores(3, 4))

    assert "No sets are waiting" in summing(editor).text("#impact-view")


def test_many_sets_are_taken_a_step_at_a_time(edit, monkeypatch):
    monkeypatch.setattr(impact, "STEP", 2)
    editor, _sets = edit(MAX), [scores(1, n) for n in range(1, 6)]

    assert "So far: 2 of 5" in summing(editor).text("#progress")
    editor.press("continue").press("continue")

    assert "all 5 sets" in editor.text("#progress")
    assert figures(editor)["results-changed"] == "5"
    assert len(table_of(editor.soup.select_one("#changed-fields"))) == impact.EXAMPLES


def test_the_count_starts_again_if_the_rules_in_force_change_meanwhile(edit, monkeypatch):
    monkeypatch.setattr(impact, "STEP", 2)
    editor, _sets = edit(MAX), [scores(1, n) for n in range(1, 4)]
    summing(editor)

    actions.save_rules(Customer, rule("score", "sum"), name="Theirs")

    assert figures(editor.press("continue"))["results-changed"] == "0"


def test_an_unfinished_draft_names_what_to_finish(edit):
    editor = edit(MAX).press("add-rule").press("view:impact")

    assert "Rule 2 : Choose at least one field" in editor.text("#impact-view .fault")


def test_one_set_can_be_tried_and_shows_labels_and_names(edit):
    editor = edit(rule("status label", "do_not_merge"))
    tried = pair({"name": "Mira"}, {"status": "vip", "label": make(Label, name="Gold")})
    editor.press("open:rule-0").fill("part-strategy", "fill_if_empty").press("view:impact")

    editor.fill("trial", f"#{tried.pk}").press("try")

    rows = {row[0]: row[2:] for row in table_of(editor.soup.select_one("#trial"))}
    assert rows["Status Changed"][0] == "empty"
    assert rows["Status Changed"][1].startswith("Very important The surviving record had none")
    assert rows["Label Changed"][1].startswith("Gold")


@pytest.mark.parametrize("typed", ["99999", "abc", "9" * 30, "-1", "²"])
def test_trying_a_set_that_is_not_there_gets_a_sentence(edit, typed):
    editor, _set = edit(MAX), scores(1, 2)

    assert "No set with that number" in summing(editor).fill("trial", typed).press("try").text(
        "#trial"
    )
