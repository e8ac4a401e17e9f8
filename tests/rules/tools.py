from crm_merge import actions
from crm_merge.models import DuplicateSet
from tests.host.topics.roles import Supporter


def records(*rows, model=Supporter):
    return [model.objects.create(**row) for row in rows]


def unattended(members, **options):
    """Run `merge_all` on a certain set of these records. The (code, field) of each hold."""
    found = actions.create_set(members)
    DuplicateSet.objects.filter(pk=found.pk).update(confidence="certain")
    rehearsal = actions.merge_all(type(members[0]), dry_run=True, **options)
    run = actions.merge_all(type(members[0]), **options)
    found.refresh_from_db()
    assert (rehearsal.merged, rehearsal.held) == (run.merged, run.held)
    assert (run.merged, found.state) == ((0, "held") if found.problems else (1, "merged"))
    return [(problem["code"], problem["field"]) for problem in found.problems]
