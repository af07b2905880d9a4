import os

import rcjax  # noqa: F401  (64-bit mode must be on before a test module makes an array)

os.environ["MPLBACKEND"] = "agg"
