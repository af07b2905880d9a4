from .chains import mixing_time as mixing_time
from .chains import spectral_gap as spectral_gap
from .coupling import CouplingLaw as CouplingLaw
from .coupling import coupling_time as coupling_time
from .enumeration import edge_marginals as edge_marginals
from .enumeration import law as law
from .enumeration import log_partition as log_partition
from .transitions import transition_matrix as transition_matrix
