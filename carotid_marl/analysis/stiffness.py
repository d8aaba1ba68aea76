"""Local arterial stiffness from distension and blood pressure. docs/measurements.md gives the sources."""

from math import log, pi, sqrt

KPA_PER_MMHG = 0.133322
BLOOD_KG_PER_M3 = 1060


def stiffness(strain: float, diastolic_mm: float, systolic_mmhg: float, diastolic_mmhg: float) -> dict[str, float]:
    """Only compliance needs the diameter, which is NaN without calibration."""
    pulse_kpa = (systolic_mmhg - diastolic_mmhg) * KPA_PER_MMHG
    distensibility = ((1 + strain) ** 2 - 1) / pulse_kpa
    return {
        "distensibility_per_kpa": distensibility,
        "compliance_mm2_per_kpa": distensibility * pi * diastolic_mm**2 / 4,
        "peterson_modulus_kpa": pulse_kpa / strain,
        "beta_stiffness": log(systolic_mmhg / diastolic_mmhg) / strain,
        "pulse_wave_velocity_m_per_s": sqrt(1000 / (BLOOD_KG_PER_M3 * distensibility)),
    }
