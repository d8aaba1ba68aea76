"""A CIMT's percentile for age and sex."""

from statistics import NormalDist

import numpy as np

from carotid_marl.settings import Settings

# Diaz et al. 2018 (PMC5832113). The mean and the SD in mm are each a + b·age².
DIAZ = {"male": ((0.42, 8.14e-5), (0.059, 1.09e-5)), "female": ((0.40, 8.20e-5), (0.0467, 1.63e-5))}
DIAZ_AGES = (11, 81)


class Reference(Settings):
    name: str = "Diaz et al. 2018"
    rows: dict[str, list[tuple[float, float, float]]] = {}  # A user's own, by sex: age, mean and SD, by rising age.

    def percentile(self, cimt_mm: float, age: float, sex: str) -> float:
        """NaN outside the reference's ages, or without a sex that it covers."""
        if rows := self.rows.get(sex) or self.rows.get(""):
            ages, *values = np.transpose(rows)
            mean, sd = (float(np.interp(age, ages, column, left=np.nan, right=np.nan)) for column in values)
        elif not self.rows and sex and DIAZ_AGES[0] <= age <= DIAZ_AGES[1]:
            mean, sd = (base + growth * age**2 for base, growth in DIAZ[sex])
        else:
            return np.nan
        return 100 * NormalDist().cdf((cimt_mm - mean) / sd)
