import pytest

from crm_merge import CustomField, actions
from crm_merge.contacts.models import Contact
from crm_merge.contacts.rules import DEFAULT_RULES
from crm_merge.models import RuleSet
from merge_rules.survivorship.tidying import tidy
from tests.admin.rules.driving import Editor, new_url, saved, soup_of, table_of, url, words
from tests.host import apps
from tests.host.models import Account, Customer
from tests.host.tools import rule

pytestmark = pytest.mark.sqlite_in_ci

TWO = {
    "rules": [
        {"name": "Who", "fields": ["name", "title"], "strategy": "always_replace"},
        {"name": "Job", "fields": ["title", "phone"], "strategy": "do_not_merge"},
    ]
}


def test_the_default_rules_are_one_click_from_being_edited(admin, client):
    overview = soup_of(client.get(url("ruleset_changelist")))
    panel = overview.find("h2", string="Contacts").find_parent("section")
    assert f"Merges use the model’s {len(DEFAULT_RULES['rules'])} default rules" in words(panel)

    Editor(client, panel.find("a", string="Edit the rules in force")["href"]).press("save")

    assert saved() == tidy(DEFAULT_RULES)
    assert RuleSet.objects.get().is_active


@pytest.mark.parametrize("strategy", ["do_not_merge", "fill_if_empty", "always_replace"])
@pytest.mark.parametrize("model", [Contact, Account])
def test_a_rule_set_can_start_from_a_preset(admin, client, model, strategy):
    Editor(client, new_url(model, strategy)).press("save")

    assert saved().get("default", {"strategy": "fill_if_empty"})["strategy"] == strategy


def test_a_second_rule_set_replaces_the_first_only_when_asked(edit, client):
    edit(TWO)
    editor = Editor(client, new_url(Customer)).press("save")
    assert RuleSet.objects.get(is_active=True).name == "House"

    assert "replace “House”" in editor.fill("active", True).text("#in-force")
    editor.press("save")

    assert RuleSet.objects.get(is_active=True).name == "Customer rules"


def test_nothing_is_stored_until_the_draft_is_saved(edit, admin):
    editor = edit(TWO).press("remove:rule-0").fill("note", "Simpler")
    assert saved() == TWO
    assert editor.text("#unsaved") == "Removed Rule 1 (Who)"

    editor.press("save")

    version = RuleSet.objects.get().latest_version()
    assert (version.number, version.note, version.created_by) == (2, "Simpler", admin)


def test_saving_without_a_change_makes_no_version(edit):
    editor = edit(TWO).fill("name", "Renamed").press("save")

    assert "no new version" in editor.text(".messagelist")
    assert RuleSet.objects.get(name="Renamed").versions.count() == 1


def test_a_removal_can_be_undone(edit):
    edit(TWO).press("remove:rule-0").press("undo").press("save")

    assert saved() == TWO


def test_a_field_taken_by_an_earlier_rule_is_crossed_out_until_its_rule_moves_up(edit):
    editor = edit(TWO)
    assert editor.text("#rule-1 .taken") == "Title taken by rule 1"
    assert editor.text("#rule-1 .sentence").startswith("For Phone, keep")

    editor.press("up:1")

    assert editor.text("#rule-0 h3, #rule-0 s") == "Job"
    assert editor.text("#rule-1 s") == "Title"


def test_the_open_rule_stays_open_when_it_moves(edit):
    editor = edit(TWO).press("open:rule-0").press("down:0").fill("part-name", "Moved")

    assert [r["name"] for r in editor.press("save") and saved()["rules"]] == ["Job", "Moved"]


@pytest.mark.parametrize(
    ("strategy", "options"),
    [
        ("fill_if_empty", "spill_to compare hold_if_different"),
        ("always_replace", "spill_to compare allow_empty hold_if_different"),
        ("do_not_merge", "compare hold_if_different"),
        ("append", "delimiter condition overflow compare hold_if_different"),
        ("sum", "condition compare hold_if_different"),
    ],
)
def test_only_the_options_of_the_chosen_strategy_show(edit, strategy, options):
    editor = edit(rule("name", "merge_all_values")).press("open:rule-0")

    editor.fill("part-strategy", strategy)

    shown = [control["name"] for control in editor.soup.select("#options [name]")]
    assert shown == [f"part-{option}" for option in options.split()]
    assert ("add-criterion" in editor.buttons) == (strategy != "do_not_merge")


def test_trying_another_strategy_loses_no_options(edit):
    document = rule("name", "append", delimiter=" / ", priority=[{"by": "longest"}])
    editor = edit(document).press("open:rule-0")

    editor.fill("part-strategy", "do_not_merge").fill("part-strategy", "append").press("save")

    assert saved() == document


def test_the_usual_separator_follows_the_strategy(edit):
    editor = edit(rule("name", "append")).press("open:rule-0")

    editor.fill("part-strategy", "merge_all_values").press("save")

    assert saved() == rule("name", "merge_all_values")


def test_choices_come_from_the_real_columns(edit):
    editor = edit({}, Account).press("add-rule").press("add-criterion")

    readable = editor.options("priority-0-field")
    assert {"name", "budget", "is_paying", "doubled", "deals_count"} <= set(readable)
    assert "topics" not in readable  # A list has no order.
    assert "pick:budget" in editor.buttons
    assert not {"pick:is_paying", "pick:deals_count", "pick:tenant"} & set(editor.buttons)


def test_being_the_survivor_is_no_way_to_choose_the_survivor(edit):
    editor = edit(
        {"survivor": [{"by": "most_complete"}], "default": {"priority": [{"by": "longest"}]}}
    )
    assert "surviving" in editor.press("open:default").options("priority-0-by")
    assert "surviving" not in editor.press("open:survivor").options("priority-0-by")


def test_an_excluded_field_is_never_offered(edit):
    editor = edit({}).press("add-rule").press("add-test:where")

    assert "password" not in str(editor.soup.select_one("#editor")).lower()


def test_the_field_list_is_searchable(edit):
    editor = edit({}, Contact).press("add-rule").fill("search", "SCORE")

    editor.press("pick-all").press("save")

    assert saved()["rules"][0]["fields"] == ["behavior_score", "demographic_score"]


TAGGED = {"tags": {"who": ["name"]}, "rules": [{"tag": "who", "strategy": "append"}]}


def test_a_rule_follows_its_tag_through_a_renaming(edit):
    edit(TAGGED).press("open:tag-0").fill("part-name", "them").press("save")

    assert saved() == {"tags": {"them": ["name"]}, "rules": [{"tag": "them", "strategy": "append"}]}


def test_a_rule_keeps_its_fields_when_its_tag_is_removed(edit):
    edit(TAGGED).press("remove:tag-0").press("save")

    assert saved() == rule("name", "append")


def test_an_invalid_rule_is_refused_with_its_name_and_the_fix(edit):
    editor = edit(TWO).press("open:rule-0").fill("part-strategy", "sum").press("save")

    refusal = editor.text("#refusal")
    assert "Rule 1 (Who) : “Sum” cannot decide Name, which holds text." in refusal
    assert "choose one of: Fill if empty, Always replace, Do not merge, Append" in refusal
    assert editor.values["part-strategy"] == "sum"
    assert saved() == TWO


@pytest.mark.parametrize(
    ("steps", "says"),
    [
        (["add-rule"], "Choose at least one field"),
        (["add-tag"], "Give the tag a name"),
        (["add-tag", ("part-name", "who")], "Another tag has this name"),
        (["open:tag-0", "drop:name"], "Its tag has no fields"),
        (["open:survivor", "add-criterion"], "Choose the field that the preference"),
        (["open:where", "add-group"], "Choose the field that the condition"),
        (["open:where", "add-test:where", ("where-0-field", "score")], "at least one value"),
        (
            ["open:where", "add-test:where", ("where-0-field", "score"), ("where-0-values", "1,5")],
            "Score cannot be compared with “1,5”. Type a number",
        ),
        (
            [
                *("open:where", "add-test:where", ("where-0-field", "starts")),
                *(("where-0-test", "at_least"), ("where-0-values", "01/02/2024")),
            ],
            "Type a date such as 2024-01-31",
        ),
        (
            [
                "open:where",
                "add-test:where",
                ("where-0-test", "contains"),
                ("where-0-field", "ends"),
            ],
            "Ends holds a date, so “contains” cannot test it",
        ),
        (
            ["open:rule-0", ("part-delimiter", "other"), ("part-separator", "")],
            "Type the separator",
        ),
        (["open:rule-0", ("part-delimiter", "other"), ("part-separator", '"\\u0000"')], "NUL"),
        (
            ["add-rule", "pick:title", ("part-spill_to", "phone"), "pick:email"],
            "Only a rule with one field",
        ),
        ([("name", " ")], "Give the rule set a name"),
    ],
)
def test_an_unfinished_draft_is_refused_and_kept(edit, steps, says):
    editor = edit(TAGGED)
    for step in steps:
        editor.press(step) if isinstance(step, str) else editor.fill(*step)

    assert says in editor.press("save").text("#refusal")
    assert says in editor.press("save").text("#refusal")
    assert saved() == TAGGED


@pytest.mark.parametrize(
    ("document", "part"),
    [
        (rule("name region", "append"), "rule-0"),
        (rule("name", "fill_if_empty", spill_to="region"), "rule-0"),
        ({"survivor": [{"by": "ranked", "field": "region", "values": ["EU"]}]}, "survivor"),
        ({"where": [{"any": [{"field": "region", "is": "filled"}]}]}, "where"),
        ({"tags": {"place": ["region"]}}, "tag-0"),
    ],
)
def test_a_vanished_field_is_shown_and_never_dropped(edit, client, monkeypatch, document, part):
    editor = edit(document, Account)
    with monkeypatch.context() as patch:
        patch.setattr(apps, "ACCOUNT_FIELDS", [])
        assert "Every merge is held" in words(soup_of(client.get(url("ruleset_changelist"))))
        editor.press(f"open:{part}").press("save")
        assert "There is no field “region”" in editor.text("#refusal")
        assert "no longer exists" in editor.text("#opened")

    assert "no new version" in editor.press("save").text(".messagelist")


def test_a_vanished_field_is_not_mistaken_for_another_with_its_label(edit, monkeypatch):
    editor = edit({"survivor": [{"by": "filled", "field": "region"}]}, Account)
    monkeypatch.setattr("crm_merge.admin.rules.field_choices.WIDE", 0)
    monkeypatch.setattr(apps, "ACCOUNT_FIELDS", [CustomField(name="area", label="Region")])

    assert "no field “region”" in editor.press("open:survivor").press("save").text("#refusal")


@pytest.mark.parametrize(
    "typed", ['"\\ud800"', "[NaN]", "1e999", pytest.param("9" * 5000, id="long")]
)
def test_what_only_looks_like_a_value_is_kept_as_text(edit, typed):
    editor = edit({"where": [{"field": "data", "in": [1]}]}).press("open:where")

    editor.fill("where-0-values", typed).press("save")

    assert saved()["where"][0]["in"] == [typed]


def test_a_vanished_field_can_be_removed(edit, monkeypatch):
    editor = edit(rule("name region", "append"), Account)
    monkeypatch.setattr(apps, "ACCOUNT_FIELDS", [])

    editor.press("open:rule-0").press("drop:region").press("save")

    assert saved() == rule("name", "append")


def test_another_admins_save_is_shown_before_it_can_be_replaced(edit):
    editor = edit(TWO).press("remove:rule-1")
    actions.save_rules(Customer, theirs := TWO | {"survivor": [{"by": "longest"}]}, name="House")

    refusal = editor.press("save").text("#refusal")

    assert "Someone saved version 2" in refusal
    assert "the longest text" in refusal
    assert saved() == theirs
    editor.press("save")
    assert saved() == {"rules": TWO["rules"][:1]}


def test_one_table_says_which_rule_decides_each_field(edit):
    editor = edit(TWO).press("view:fields")

    deciders = {row[0]: row[2] for row in table_of(editor.soup.select_one("#editor"))}

    assert deciders["Title"] == "Rule 1 (Who)"
    assert deciders["Phone"] == "Rule 2 (Job)"
    assert deciders["Score"] == "Every other field"
    assert deciders["Shouted"] == deciders["Created at"] == "Not merged"


def test_a_join_that_can_outgrow_its_column_gets_a_warning(edit):
    assert "Title holds 30 characters" in edit(rule("title", "append")).text("#rule-0 .warning")
    assert not edit(rule("notes", "append"), Contact).text("#rule-0 .warning")


@pytest.mark.parametrize(
    "command",
    [
        "nonsense",
        "up:9",
        "open:rule-9",
        "remove:default",
        "view:x",
        "add-test:name",
        "use-built-in:name",
    ],
)
def test_a_button_that_the_page_never_had_is_a_bad_request(edit, client, command):
    editor = edit(TWO).press("open:rule-0")

    assert client.post(editor.url, editor.values | {"do": command}).status_code == 400


def test_a_draft_cannot_be_posted_to_another_rule_set(edit, client):
    editor, other = edit(TWO), edit({}, Account)

    assert client.post(other.url, editor.values | {"do": "save"}).status_code == 400


def test_a_rule_set_can_be_deleted_once_it_is_switched_off(edit, client):
    editor = edit(TWO)
    delete = url("ruleset_delete", RuleSet.objects.get().pk)
    assert "in force" in words(soup_of(client.post(delete, follow=True)).select_one(".messagelist"))

    editor.fill("active", False).press("save")
    client.post(delete)

    assert not RuleSet.objects.exists()
