# By column, or by table and column. `dictionary.py` derives units, intervals' ends and the IAD forms.
source: The scan's path, as it was given.
status: ok, partial (CALD or CIMT is missing), refused (nothing trustworthy to measure) or error (unreadable).
reason: Why the status is not ok.
frames: How many frames the scan has.
phase: end-diastole for a loop with a whole beat. Otherwise unknown, and values are medians of the trusted frames.
mm_per_px: The pixel spacing in depth.
mm_per_px_x: The pixel spacing across.
calibration_source: Where the spacing came from.
cald: Lumen diameter, the mean distance from the near wall to the lumen-intima boundary.
cimt: Intima-media thickness, the mean distance from the lumen-intima to the media-adventitia boundary.
cimt_max: The greatest intima-media thickness within the stretch.
iad: Inter-adventitial diameter, from the near wall's adventitia to the far wall's.
max_thickness: The greatest thickness of all clearly seen far wall, plaque and bulb included.
plaque: Whether either wall has plaque. Empty where too little wall was seen to rule it out.
distension: The rise of the lumen diameter from end-diastole to peak systole.
heart_rate_bpm: Heart rate, from all beats.
subject: From --table.
side: From --table.
visit: From --table.
angle: From --table.
date: From --table, in ISO 8601.
age: From --table.
sex: From --table. Empty unless male or female.
systolic_mmhg: The systolic pressure that stiffness rests on.
diastolic_mmhg: The diastolic pressure that stiffness rests on.
note: Why cells are empty, and other things to know.
uncertainty: How far the model expects its walls to lie from the true ones.
trusted_frames: How many frames count.
doubtful_frames: How many frames were set aside as less sure than the rest.
stretch_x0: The first column of the measured stretch.
stretch_x1: The last column of the measured stretch.
stretch: The length of wall that counted.
protocol: How the stretch was chosen. mannheim or ase from the bulb, clearest, or columns by hand.
bulb_x: The column where the walls start to part. Empty if the bulb is not in view.
bulb_gap: From the stretch's nearer end to the bulb.
beats: How many beats count.
end_diastolic_frames: Their end-diastolic frames.
peak_systolic_frames: Their peak systolic frames.
steady_frames: The first and last frame that count, in a loop that froze or changed its view.
irregular_rhythm: Whether the beats' lengths differ markedly.
strain: Distension over the end-diastolic diameter.
distensibility_per_kpa: The relative change of the cross-section's area, over the pulse pressure.
compliance_mm2_per_kpa: The change of the cross-section's area, over the pulse pressure.
peterson_modulus_kpa: Pulse pressure over strain.
beta_stiffness: The logarithm of systolic over diastolic pressure, over strain.
pulse_wave_velocity_m_per_s: Local pulse wave velocity, by Bramwell and Hill.
review: edited, accepted, rejected, checked (single frames accepted) or outdated (the walls changed after a verdict).
reader: Who reviewed it.
reviewed_at: When it was last reviewed, in UTC.
look_at: Why the scan needs a look. Empty if it needs none.
copy_of: The first scan with the same content.
scan_id: The short id that the report gives the scan.
overlay: The scan's picture, from the results folder.
frame: The frame's number, from 0.
time_s: The frame's time.
cosine_distance: Between the agents' two Q-lists.
doubtful: Whether the frame was set aside as less sure than the rest.
waveform: Lumen diameter by echo tracking, anchored on the agents' walls. In a scan without a CALD, only its changes hold.
steady: Whether the frame lies in the part of the loop that counts.
repeated: Whether the picture is the previous frame's again.
boundary: nw (near wall), li (lumen-intima) or ma (media-adventitia).
x: The point's column. The centre of the top-left pixel is (0, 0).
y: The point's row.
used: Whether it counts towards the values.
wall: near or far.
x0: The plaque's first column.
x1: The plaque's last column.
thickness: The plaque's greatest thickness.
length: The plaque's length.
area_mm2: The plaque's area in this view.
beat: The beat's number, from 0.
foot_frame: Its end-diastolic frame.
peak_frame: Its peak systolic frame.
length_s: The time to the next beat.
beats reason: Why the beat does not count.
subjects views: How many pairs of side and angle gave a CIMT.
subjects views_used: Those views.
subjects views_missing: The visit's views without a CIMT, and those that most visits have and it lacks.
subjects cimt: Mean-mean CIMT. Repeats are averaged within each angle, angles within each side, and then the sides.
subjects cimt_max: Mean-max CIMT, the scans' greatest thickness averaged likewise.
subjects plaque: Whether any scan has plaque. False only if all its views rule it out.
subjects cimt_percentile: The percentile of cimt_mm for age and sex.
subjects cimt_change_um_per_year: The change of cimt_mm since the subject's first visit.
