"""The extra processes of a command."""

import multiprocessing

from crm_merge.jobs import processes


def test_a_prefork_worker_starts_none(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    monkeypatch.setattr(processes, "_is_in_memory", lambda connection: False)

    with processes.extra_processes(1, "time.sleep", 1):
        assert not multiprocessing.active_children()
