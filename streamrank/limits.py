"""What one event or board may hold. Changing one changes which events count, and so `ALGORITHM`."""

EVENT_BYTES = 512 * 1024
NESTING = 100
NAME_LENGTH = 2_000
LIST_LENGTH = 1_000
TAGS = 200
WEIGHT = 1e9
ENTITIES_PER_BOARD = 2_000_000
