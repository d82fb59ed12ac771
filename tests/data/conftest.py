from tests.data.reading import notes  # noqa: F401
