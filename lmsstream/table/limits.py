"""The stated limits. Input past one is refused as soon as that is known."""

MAX_COLUMNS = 5_000
MAX_NAMED_COLUMNS = 20 * MAX_COLUMNS  # past which not even their names are worth listing
MAX_ROWS_COLUMNS = 101  # a hundred features and a target
AUTO_ROWS_COLUMNS = 64
AUTO_ROWS_PARTS = 1_000  # groups times folds
MAX_QUARTIC_COLUMNS = 12
MAX_LEVELS = 1_000
MAX_GROUPS = 10_000
MAX_FOLDS = 1_000
MAX_GAP_PATTERNS = 1_000
FEW_GAP_PATTERNS = 16  # so many are kept whatever their size
MAX_INCOMPLETE_NUMBERS = 2_000_000  # that more patterns may keep
MAX_LINE_BYTES = 1 << 20
MAX_TEXT_LENGTH = 10_000  # of an expression or a formula
MAX_DEPTH = 100  # of an expression
MAX_DERIVED = 1_000
MAX_FACTORS = 8  # in one interaction
MAX_STEPS = 10_000  # in a window
