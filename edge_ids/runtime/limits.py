"""The largest inputs that are accepted. Each is far above real use."""

from edge_ids.runtime.errors import EdgeIdsError

MAX_FEATURES = 1024
MAX_COLUMNS = 4096
MAX_CLASSES = 255
MAX_CATEGORIES = 10_000
MAX_LINE_CHARACTERS = 1 << 20
MAX_EMPTY_ROWS = 1 << 21  # twice what a spreadsheet has; a long file may also have a few for each row
MAX_WORKBOOK_BYTES = 1 << 30
MAX_MODEL_BYTES = 256 << 20
MAX_MANIFEST_BYTES = 64 << 20


def require_at_most(count: int, limit: int, what: str, advice: str = "") -> None:
    if count > limit:
        raise EdgeIdsError(f"too many {what}: {count:,}, and the limit is {limit:,}. {advice}".strip())
