"""Why a forecaster scores as it does: calibration, discrimination and dominance."""
