from django.apps import AppConfig

import crm_merge

REGISTERED = """
    Mptt SortedMptt PathNode SortedPathNode SetNode ListNode Folder Tracked Audited Versioned
    Party Vendor Contract Tidy Safe Flagged Exporter Shopper Team Seat Handle
"""


class ProjectConfig(AppConfig):
    name = "tests.libraries.project"

    def ready(self):
        for name in REGISTERED.split():
            crm_merge.register(self.get_model(name))
