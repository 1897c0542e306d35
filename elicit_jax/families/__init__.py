"""Parametric laws on the real line, and the wrappers that make new ones of them.

Here is what other packages need. Each law is exported at the top of `elicit_jax`.
"""

from ._censored import Censored as Censored
from ._density_nodes import finished as finished
from ._density_nodes import joint_nodes as joint_nodes
from ._enlarged import Enlarged as Enlarged
from ._family import Family as Family
from ._multivariate_normal import MultivariateNormal as MultivariateNormal
from ._needs import density_requirements as density_requirements
from ._needs import moment_requirements as moment_requirements
from ._needs import power_requirements as power_requirements
from ._needs import quadrature_requirements as quadrature_requirements
from ._per_case import per_case as per_case
from ._stand_ins import with_family_stand_ins as with_family_stand_ins
from ._truncated import Truncated as Truncated
