"""The penny command: a thin client of the daemon. Its imports are most of its running time, so they are lazy."""

import os

# As it was before Penny set variables for its own libraries.
USER_ENVIRONMENT = dict(os.environ)
