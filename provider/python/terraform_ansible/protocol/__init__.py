"""The contract with the provider: settings come in, and events go out.

The provider has the same types in Rust. `tests/test_contract.py` fails if the two disagree.
"""

VERSION = 1
