"""Where a trial's model replies come from: the real model, a script or a recording. All are recorded."""
