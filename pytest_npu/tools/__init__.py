"""The work behind the commands: init, doctor, check, tune, diff, repro and sweep."""
