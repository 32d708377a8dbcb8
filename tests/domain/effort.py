"""How many examples each property of the formulas gets."""

import os

EXAMPLES = 700 if os.environ.get("ALKSTORE_VERIFY") == "1" else 100
