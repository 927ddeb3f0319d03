"""How much input is accepted. A spec may come from a pull request, so everything has a ceiling.

Sizes of data count each character, plus NODE_SIZE for each scalar, list and map.
"""

MIB = 1024 * 1024
NODE_SIZE = 64

FILE_SIZE = 8 * MIB
FOLDER_FILES = 10_000
NESTING = 100
ALIAS_EXPANSION = 32 * MIB  # per file
REFERENCE_CHAIN = 40
REFERENCE_RESULT = 8 * MIB  # per reference, filter or text
REFERENCE_EXPANSION = 128 * MIB  # per run
DEPLOYMENTS = 250_000
ESTATE_SIZE = 1024 * MIB  # the values and objects of all deployments


def spell(size: int) -> str:
    return f"{size // MIB} MiB"
