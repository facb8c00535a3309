"""The stated limits. Past one, input is refused at once, or the step fails, with the limit named."""

MIB = 1024 * 1024

BODY_BYTES = 8 * MIB
STATE_BYTES = 8 * MIB
# Of state that one command copies into the steps and gates that it starts.
COPIED_BYTES = 256 * MIB
FILE_BYTES = 25 * MIB
# Of one of the console's forms, with the files chosen in it.
FORM_BYTES = 100 * MIB
FILE_NAME_CHARACTERS = 255
# How long a file is kept if no run takes it.
UNUSED_FILE_SECONDS = 86_400
# A longer reason is kept whole, and lists and pages give this much of it.
COMMENT_BYTES = 64 * 1024
# Of steps' inputs and outputs in one answer, and of the runs or gates in one page.
ANSWER_BYTES = 32 * MIB
# Of the events or decisions in one page.
PAGE_BYTES = 8 * MIB
# In one gate's approvers, fallback approvers and exclusions together.
GATE_NAMES = 2_000
NESTING = 64
NODES = 20_000
EDGES = 100_000
# In one node, one edge or a workflow's other fields, not counting free-form data such as params and schemas.
SETTINGS = 100_000
EXPRESSION_CHARACTERS = 2_000
# Of one evaluation: a few seconds of work, which only generators over long lists can reach.
EXPRESSION_STEPS = 3_000_000
# Names are indexed, and PostgreSQL refuses an index entry of more than about 2,700 bytes.
NAME_CHARACTERS = 200
# Python refuses to print a longer integer.
INTEGER_DIGITS = 4_300
DURATION_SECONDS = 100 * 365 * 86_400
# Of a request, a command or a trigger. None has a fifth as many, and each unknown one costs an error.
FIELDS = 100
PAGE_SIZE = 1_000
DEFAULT_PAGE_SIZE = 50
BULK_DECISIONS = 100
# The inbox says "2,000+" past this, so that counting costs the same however many gates are open.
COUNTED_GATES = 2_000
QUERY_CHARACTERS = 200
# How much of a run's input and prompts a search looks at.
SEARCHED_CHARACTERS = 200_000
# Of one `for_each` node.
ITEMS = 10_000
SIGNAL_KEY_CHARACTERS = 1_000
# Kept at once with one name and key.
KEPT_SIGNALS = 10_000
# How long a signal is kept, unless its sender says otherwise.
SIGNAL_KEPT_SECONDS = 7 * 86_400
# In one workflow.
SCHEDULES = 1_000
# The most runs that one schedule starts after downtime.
CAUGHT_UP = 100
# Levels of child runs below the run that somebody started.
CHILD_DEPTH = 10
# Nodes that one command may clear and settle by looping without ever waiting for work, a delay or a gate.
LOOPED_NODES = 50_000
# So many edges, or bytes of state that a node reads, take about as long as a node, and count as one.
LOOPED_EDGES_PER_NODE = 10
LOOPED_BYTES_PER_NODE = 4_096
# Of a request for approval. Longer text, and more keys, fit inside one of its values.
PROMPT_CHARACTERS = 10_000
REQUEST_VALUES = 1_000
# How long the server holds a call that waits for an answer.
WAIT_SECONDS = 60
