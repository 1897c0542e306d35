"""Arrays to arrays, fast. The only package that knows the platform.

Kernels take floating arrays of one dtype, broadcast their batch axes and check nothing.
"""

from . import lanes as lanes
from ._case_blocks import map_in_blocks as map_in_blocks
from ._casewise import casewise as casewise
from ._casewise import inside_casewise as inside_casewise
from ._chosen_cases import on_chosen_cases as on_chosen_cases
from ._crps import ensemble_crps as ensemble_crps
from ._loops import repeat_while as repeat_while
from ._meshless import no_mesh as no_mesh
from ._meshless import without_mesh as without_mesh
from ._pairs import energy as energy
from ._pairs import gaussian as gaussian
from ._pairs import variogram as variogram
from ._placement import host_devices as host_devices
from ._placement import is_likely_for_cpu as is_likely_for_cpu
from ._placement import on_cpu as on_cpu
from ._plain_pairs import euclidean_distance as euclidean_distance
from ._plain_pairs import gaussian_distance as gaussian_distance
from ._plain_pairs import heaviest_member as heaviest_member
from ._plain_pairs import mean_distance as mean_distance
from ._plain_pairs import pair_score as pair_score
from ._row_sum import row_sum as row_sum
from ._threads import THREADS as THREADS
from ._threads import in_order as in_order
from ._threads import in_parallel as in_parallel
from ._threads import in_threads as in_threads
from ._weighted_crps import is_worth_sorting_once as is_worth_sorting_once
from ._weighted_crps import weighted_crps as weighted_crps
from ._whitening import whitening as whitening
