"""A pytest plugin that runs each test inside one very large stack frame, which makes it faster.

CPython allocates its stack in 16 KB blocks and frees each as soon as it is empty, so the ORM's deep
calls map and unmap memory all the time. A large frame gets a block that has room for those calls.
"""


def pytest_runtest_protocol(item, nextitem):
    return item.config.pluginmanager.get_plugin("runner").pytest_runtest_protocol(item, nextitem)


pytest_runtest_protocol.__code__ = pytest_runtest_protocol.__code__.replace(co_stacksize=70_000)
