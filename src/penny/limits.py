"""Fixed limits, shared by the daemon and its clients. docs/guarantees.md lists them."""

MAX_TEXT_CHARS = 4_000_000
MAX_ATTACHMENTS = 10_000
MAX_NAME_CHARS = 200
MAX_SCHEMA_CHARS = 200_000
MAX_REASONING_CHARS = 1_000_000
MAX_RPC_BYTES = 64 * 2**20
# A longer delta is split, so that events fit any gRPC client's default message size.
MAX_DELTA_CHARS = 64_000
MAX_PROVIDER_FRAME_BYTES = 16 * 2**20
# One conversation of a JSON export, or one line of Penny's own. The file itself may be of any size.
MAX_IMPORT_ITEM_CHARS = 32_000_000
# The keys and values in one of those. Each takes up to a hundred bytes of memory, however short it is in the file.
MAX_IMPORT_ITEM_VALUES = 1_000_000
# How many more of a file's items may be skipped or repeated than are of use.
MAX_IMPORT_USELESS_ITEMS = 50_000
# How many times its own size a zip may unpack to. Deflate, which the real exports use, cannot pass 1,032.
MAX_IMPORT_ZIP_RATIO = 1_100
# The newest format of `penny export` that this release reads, and the one it writes.
EXPORT_VERSION = 2
DEFAULT_PAGE_SIZE = 50
MAX_PAGE_SIZE = 1000
# How long running turns get to finish when the daemon is asked to shut down.
SHUTDOWN_GRACE_S = 3.0
