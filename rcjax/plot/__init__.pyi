from .configurations import configuration as configuration
from .samples import histograms as histograms
from .samples import traces as traces
from .style import COLOURS as COLOURS
from .style import MARKERS as MARKERS
from .style import panels as panels
