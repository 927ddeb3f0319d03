"""How much input is accepted. A spec may come from a pull request, so everything has a ceiling.

Sizes of data count each character, plus NODE_SIZE for each scalar, list and map.
"""

MIB = 1024 * 1024
NODE_SIZE = 64

FILE_SIZE = 8 * MIB
FILE_DATA = 64 * MIB  # what one file holds, once it is read
FOLDER_FILES = 10_000
NESTING = 100  # of data, and of folders
ALIAS_EXPANSION = 32 * MIB  # per file
REFERENCE_CHAIN = 40  # also of charts that depend on each other
REFERENCE_RESULT = 8 * MIB  # per reference, filter or text
REFERENCE_EXPANSION = 128 * MIB  # per run
SETTING_LENGTH = 2_048  # a name, path or address
GROUPS = 2_000
VARIANTS = 256  # of one service on one cluster entry
DEPLOYMENTS = 250_000
ESTATE_SIZE = 1024 * MIB  # the values and objects of all deployments
OUTPUT_SIZE = 512 * MIB
OUTPUT_FILES = 500_000
ERRORS = 1_000
WORK = 30_000_000  # steps: see meter.py
WORK_PER_DEPLOYMENT = 250  # further steps, so that a large estate is not refused for its size


def factor(deployments: int) -> int:
    """How many times WORK, REFERENCE_EXPANSION and ESTATE_SIZE an estate of this size may use."""
    return min(1 + deployments // 5_000, 4)


def spell(size: int) -> str:
    return f"{size // MIB} MiB"
