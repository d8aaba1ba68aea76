"""Why a frame or a scan is not `ok`, and what to try. Records store the keys."""

CAUSES = {
    "no-artery": "no common carotid in long-axis view was found (a transverse, sector or spectral view, or not a "
    "carotid scan); if it is there, point to it with --roi",
    "colour-no-artery": "no common carotid in long-axis view was found, and the picture is in colour (colour flow, "
    "or a photograph); export the plain B-mode view",
    "colour": "colour flow or coloured marks cover the artery; export the B-mode view without them",
    "marks": "calipers, a tracing or text cover too much of the wall; export the picture without them",
    "bulb": "only the bulb is in view; scan the straight common carotid, or choose a stretch with --columns",
    "walls": "the near and far walls are not both clear; raise the gain and hold the probe square to the wall",
    "lost": "the artery is not clear in this frame (the probe lifted or moved)",
    "intima": "the lumen is clear but the far wall's intima is not, so there is no CIMT; try more gain, "
    "or trace it in `carotid-marl review`",
    "guessed-lumen": "the intima is not clear on either wall, so there is no CALD or CIMT; try more gain, or trace "
    "it in `carotid-marl review`",
    "single-line": "the far wall shows one edge and not the intima's double line, so there is no CIMT; hold the probe "
    "square to the wall, or trace it in `carotid-marl review`",
    "upside-down": "the picture seems to be upside down; export it with the skin at the top",
    "crossed": "the walls cross: NW must lie above LI, and LI above MA",
    "all-plaque": "the far wall has no plaque-free stretch, so there is no CIMT",
    "not-placed": "not all three walls have been placed in review",
    "rejected": "rejected in review",
}
