"""The row that a scan gets in `summary.csv`."""

from dataclasses import dataclass, fields


@dataclass(frozen=True)
class Summary:
    """None means unknown. `study/dictionary.yaml` explains each column."""

    source: str
    status: str
    reason: str = ""
    frames: int | None = None
    phase: str | None = None
    mm_per_px: float | None = None
    calibration_source: str = ""
    cald_px: float | None = None
    cimt_px: float | None = None
    cald_mm: float | None = None
    cimt_mm: float | None = None
    max_thickness_mm: float | None = None
    plaque: bool | None = None
    distension_mm: float | None = None
    heart_rate_bpm: float | None = None

    subject: str = ""
    side: str = ""
    visit: str = ""
    note: str = ""
    cald_low_mm: float | None = None
    cald_high_mm: float | None = None
    cimt_low_mm: float | None = None
    cimt_high_mm: float | None = None
    cald_low_px: float | None = None
    cald_high_px: float | None = None
    cimt_low_px: float | None = None
    cimt_high_px: float | None = None
    uncertainty: float | None = None
    trusted_frames: int | None = None
    doubtful_frames: int | None = None
    stretch_x0: float | None = None
    stretch_x1: float | None = None
    stretch_mm: float | None = None
    mm_per_px_x: float | None = None

    beats: int | None = None
    end_diastolic_frames: tuple[int, ...] = ()
    peak_systolic_frames: tuple[int, ...] = ()
    distension_px: float | None = None
    strain: float | None = None
    systolic_mmhg: float | None = None
    diastolic_mmhg: float | None = None
    distensibility_per_kpa: float | None = None
    compliance_mm2_per_kpa: float | None = None
    peterson_modulus_kpa: float | None = None
    beta_stiffness: float | None = None
    pulse_wave_velocity_m_per_s: float | None = None

    review: str = ""
    model_status: str = ""
    model_cald_px: float | None = None
    model_cimt_px: float | None = None
    model_cald_mm: float | None = None
    model_cimt_mm: float | None = None
    overlay: str = ""
    reader: str = ""
    reviewed_at: str = ""
    look_at: str = ""
    copy_of: str = ""
    iad_px: float | None = None
    iad_mm: float | None = None
    cimt_max_px: float | None = None
    cimt_max_mm: float | None = None
    protocol: str = ""
    bulb_x: float | None = None
    bulb_gap_mm: float | None = None
    angle: str = ""
    date: str = ""
    age: float | None = None
    sex: str = ""
    scan_id: str = ""

    steady_frames: tuple[int, ...] = ()
    irregular_rhythm: bool | None = None
    distension_low_px: float | None = None
    distension_high_px: float | None = None
    distension_low_mm: float | None = None
    distension_high_mm: float | None = None
    distensibility_per_kpa_low: float | None = None
    distensibility_per_kpa_high: float | None = None
    compliance_mm2_per_kpa_low: float | None = None
    compliance_mm2_per_kpa_high: float | None = None
    peterson_modulus_kpa_low: float | None = None
    peterson_modulus_kpa_high: float | None = None
    beta_stiffness_low: float | None = None
    beta_stiffness_high: float | None = None
    pulse_wave_velocity_m_per_s_low: float | None = None
    pulse_wave_velocity_m_per_s_high: float | None = None
    iad_distension_mm: float | None = None
    iad_strain: float | None = None
    iad_distensibility_per_kpa: float | None = None
    iad_distensibility_per_kpa_low: float | None = None
    iad_distensibility_per_kpa_high: float | None = None
    iad_compliance_mm2_per_kpa: float | None = None
    iad_compliance_mm2_per_kpa_low: float | None = None
    iad_compliance_mm2_per_kpa_high: float | None = None
    iad_peterson_modulus_kpa: float | None = None
    iad_peterson_modulus_kpa_low: float | None = None
    iad_peterson_modulus_kpa_high: float | None = None
    iad_beta_stiffness: float | None = None
    iad_beta_stiffness_low: float | None = None
    iad_beta_stiffness_high: float | None = None
    iad_pulse_wave_velocity_m_per_s: float | None = None
    iad_pulse_wave_velocity_m_per_s_low: float | None = None
    iad_pulse_wave_velocity_m_per_s_high: float | None = None


SUMMARY_COLUMNS = tuple(field.name for field in fields(Summary))
