"""What one event or board may hold. Changing one changes which events count, and so `ALGORITHM`."""

# A rating row can hold the details of two events, and must fit in one Kafka record.
EVENT_BYTES = 400_000
NESTING = 100
NAME_LENGTH = 2_000
LIST_LENGTH = 1_000
TAGS = 200
WEIGHT = 1e9
FEATURE = 1e15
# In one setting: pools, controls, anchors, actions or tags; and the length of such a name.
LABELS, LABEL_LENGTH = 20, 200
VIEWS = 50
ENTITIES_PER_BOARD = 2_000_000
# A published ranking leaves out trailing entries to stay under this.
RANKING_BYTES = 900_000
