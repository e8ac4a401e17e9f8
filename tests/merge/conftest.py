from tests.host.customers import _database, a, b, c  # noqa: F401
