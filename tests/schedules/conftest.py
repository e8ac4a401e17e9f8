from tests.background.conftest import broker  # noqa: F401
