from .configurations import configuration as configuration
from .samples import histograms as histograms
from .samples import traces as traces
from .scans import estimates as estimates
from .scans import scan as scan
from .style import COLOURS as COLOURS
from .style import MARKERS as MARKERS
from .style import panels as panels
